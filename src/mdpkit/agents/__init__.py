"""Update rules that own no loop."""
