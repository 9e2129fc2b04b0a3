"""From a matplotlib figure to a picture. No Django."""

import io

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image


def png_of(figure: Figure, dpi: int = 200) -> bytes:
    """Draws the figure once, where `savefig` would draw it twice."""
    figure.set_dpi(dpi)
    canvas, png = FigureCanvasAgg(figure), io.BytesIO()
    canvas.draw()
    pixels = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    pixels.save(png, "png", compress_level=2)
    return png.getvalue()
