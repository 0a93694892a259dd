"""The names of image files."""

# HEIF needs a Pillow plugin. It is listed so that such photographs are reported, not passed over.
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".jp2", ".png", ".gif", ".bmp", ".tif", ".tiff", ".webp"}
    | {".avif", ".heic", ".heif", ".pbm", ".pgm", ".ppm", ".pnm"}
)
