"""Kochenderfer and Hayes's adaptive modelling and planning, for continuous states and actions.

| structure | module | process | module |
|---|---|---|---|
| Map | `maps` | Map revision | `revising`, `proposing`, `labels`, `cuts` |
| Experience | `experience` | Experience revision | `experience` |
| Model | `model`, `delegates` | Action selection | `live`, `acting` |
| Plan | `agents.planning` | Plan revision | `revising`, `agents.planning` |

`structures` holds the four structures as one record of arrays, which is all that is saved.
"""
