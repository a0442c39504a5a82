"""The parts from which to make a page of your own, for `report`. The studies are written with them."""

from mdpkit.display import palette
from mdpkit.display.chases import chase_animation
from mdpkit.display.maps import draw_map
from mdpkit.display.page import Animation, Facts, Figure, Frame, Heading, Page, Panels, Part, Slider, Table, Verbatim
from mdpkit.display.shapes import Disc, Label, Line, Polygon
from mdpkit.display.sweeps import sweep_slider

__all__ = [
    "Animation",
    "Disc",
    "Facts",
    "Figure",
    "Frame",
    "Heading",
    "Label",
    "Line",
    "Page",
    "Panels",
    "Part",
    "Polygon",
    "Slider",
    "Table",
    "Verbatim",
    "chase_animation",
    "draw_map",
    "palette",
    "sweep_slider",
]
