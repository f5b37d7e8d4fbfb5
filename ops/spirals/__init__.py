"""Pictures that contain themselves: how their copies are related, twisted, joined and zoomed."""
