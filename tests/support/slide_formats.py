"""One picture, written as each kind of slide file. Each writer takes a folder and returns the path."""

from functools import cache

import imagecodecs
import numpy as np
import tifffile
from PIL import Image, ImageCms

from styleaugmix.slides.pyramid import write_pyramid

from .pyramids import tissue

MPP = 0.5
WIDTH, HEIGHT = 1280, 768
TILED = {"tile": (256, 256), "metadata": None, "photometric": "rgb"}
JPEG = {**TILED, "compression": "jpeg", "subsampling": (1, 1), "compressionargs": {"level": 95}}
CENTIMETRES = {"resolution": (1e4 / MPP,) * 2, "resolutionunit": "CENTIMETER"}
OME_SPACING = {"PhysicalSizeX": MPP, "PhysicalSizeY": MPP}


@cache
def picture(shrink=1):
    """Tissue on the right, and white glass on the left."""
    pixels = tissue(WIDTH)[:HEIGHT]
    pixels[:, :256] = 255
    return np.asarray(Image.fromarray(pixels).reduce(shrink))


def ycbcr(pixels):
    return np.asarray(Image.fromarray(pixels).convert("YCbCr"))


def blocks(pixels):
    padded = np.pad(pixels, ((0, -pixels.shape[0] % 256), (0, -pixels.shape[1] % 256), (0, 0)), constant_values=255)
    return [
        padded[y : y + 256, x : x + 256] for y in range(0, len(padded), 256) for x in range(0, padded.shape[1], 256)
    ]


def jpeg_2000(pixels):
    return imagecodecs.jpeg2k_encode(np.ascontiguousarray(pixels), codecformat="j2k", mct=False, level=45)


def swapping_profile():
    """sRGB with its red and blue primaries exchanged, so that stored BGR shows as RGB."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"temp").replace(b"bXYZ", b"rXYZ").replace(b"temp", b"bXYZ")


def write(path, *pages, **writer):
    with tifffile.TiffWriter(path, **writer) as file:
        for pixels, options in pages:
            file.write(pixels, **options)
    return path


def aperio(folder, description=b"Aperio made up|MPP = 0.5", extra=(), change=lambda pixels: pixels, **options):
    levels = [(change(picture(n)), {**JPEG, "description": description, **options}) for n in (1, 4)]
    thumbnail = picture(8), {"description": "Aperio made up", "metadata": None}
    return write(folder / "a.svs", levels[0], thumbnail, levels[1], *extra)


def aperio_with_a_large_photo(folder):
    photo = {"description": "Aperio made up\nmacro 2000x1200", "subfiletype": 9, "metadata": None}
    return aperio(folder, extra=[(np.full((1200, 2000, 3), 90, np.uint8), {**photo, "compression": "jpeg"})])


def aperio_with_a_decimal_comma(folder):
    return aperio(folder, b"Aperio made up|MPP = 0,5000|AppMag = 20")


def aperio_with_odd_bytes(folder):
    return aperio(folder, b"Aperio made up|User = J\xf6rg \x81\x8d|MPP = 0.5")


def aperio_with_a_profile(folder):
    return aperio(folder, change=lambda pixels: pixels[..., ::-1], iccprofile=swapping_profile())


def aperio_jpeg_2000_ycbcr(folder):
    options = {**TILED, "dtype": "uint8", "compression": 33003, "description": "Aperio made up|MPP = 0.5"}
    pages = [(map(jpeg_2000, map(ycbcr, blocks(picture(n)))), {**options, "shape": picture(n).shape}) for n in (1, 4)]
    return write(folder / "a.svs", *pages)


def generic(folder, change=lambda pixels: pixels, name="a.tif", **options):
    options = {**(options or JPEG), **CENTIMETRES}
    return write(folder / name, (change(picture()), options), (change(picture(4)), {**options, "subfiletype": 1}))


def lzw_ycbcr(folder):
    return generic(folder, ycbcr, **TILED | {"photometric": "ycbcr"}, compression="lzw", subsampling=(1, 1))


def transparent(folder, alpha="unassalpha"):
    def with_black_holes(pixels):
        return np.dstack([pixels, pixels[..., 0] * 0 + 255]) * (pixels.min(2, keepdims=True) < 255)

    return generic(folder, with_black_holes, **TILED, extrasamples=[alpha])


def premultiplied(folder):
    return transparent(folder, "assocalpha")


def akoya(folder):
    options = {**JPEG, **CENTIMETRES, "software": "PerkinElmer-QPI"}
    pages = (picture(), options), (picture(8), {"metadata": None}), (picture(4), {**options, "subfiletype": 1})
    return write(folder / "a.qptiff", *pages)


def philips(folder):
    def spacing(shrink):
        return f'<Attribute Name="DICOM_PIXEL_SPACING">"{MPP * shrink / 1000}" "{MPP * shrink / 1000}"</Attribute>'

    levels = "".join(f'<DataObject ObjectType="PixelDataRepresentation">{spacing(n)}</DataObject>' for n in (1, 4))
    description = (
        '<?xml version="1.0" encoding="UTF-8" ?><DataObject ObjectType="DPUfsImport">'
        '<Attribute Name="PIM_DP_SCANNED_IMAGES"><Array><DataObject ObjectType="DPScannedImage">'
        f'<Attribute Name="PIM_DP_IMAGE_TYPE">WSI</Attribute>{spacing(1)}'
        f'<Attribute Name="PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE"><Array>{levels}</Array></Attribute>'
        "</DataObject></Array></Attribute></DataObject>"
    )
    padded = np.pad(picture(4), ((0, 64), (0, 192), (0, 0)), "edge")
    first = {**JPEG, "description": description, "software": "Philips DP v1.0"}
    return write(folder / "a.tiff", (picture(), first), (padded, {**JPEG, "subfiletype": 1}))


def ome(folder, change=lambda pixels: pixels, metadata=None, **options):
    options = {"tile": (256, 256), "compression": "zlib", "photometric": "rgb", **options}
    first = {**options, "subifds": 1, "metadata": {**OME_SPACING, **(metadata or {})}}
    pages = (change(picture()), first), (change(picture(4)), {**options, "subfiletype": 1})
    return write(folder / "a.tif", *pages, ome=True)


def ome_jpeg(folder):
    return ome(folder, compression="jpeg", subsampling=(1, 1))


def ome_planar(folder):
    return ome(folder, lambda pixels: np.moveaxis(pixels, 2, 0), planarconfig="separate")


def ome_three_channels(folder):
    return ome(folder, lambda pixels: np.moveaxis(pixels, 2, 0), {"axes": "CYX"}, photometric="minisblack")


def ome_channels_from_blue(folder):
    metadata = {"axes": "CYX", "Channel": {"Name": ["Blue", "Green", "Red"]}}
    return ome(folder, lambda pixels: np.moveaxis(pixels, 2, 0)[::-1], metadata, photometric="minisblack")


def ome_12_bits(folder):
    return ome(folder, lambda pixels: pixels.astype(np.uint16) << 4, {"SignificantBits": 12})


def ome_12_bits_unstated(folder):
    return ome(folder, lambda pixels: pixels.astype(np.uint16) << 4)


def ome_16_bits(folder):
    return ome(folder, lambda pixels: pixels.astype(np.uint16) * 257)


def imagej(folder):
    options = {"resolution": (1 / MPP,) * 2, "metadata": {"unit": "micron"}, "photometric": "rgb"}
    return write(folder / "a.tif", (picture(), options), imagej=True)


def ours(folder, mpp=MPP):
    write_pyramid(folder / "a.tif", lambda x, y, wide, tall: picture()[y : y + tall, x : x + wide], WIDTH, HEIGHT, mpp)
    return folder / "a.tif"


def leica(folder):
    """The scan lies at (512, 256) on a canvas of 4096 x 2048 px."""
    nm = int(MPP * 1000)
    levels = "".join(f'<dimension sizeX="{WIDTH // 4**n}" sizeY="{HEIGHT // 4**n}" r="{n}" ifd="{n}"/>' for n in (0, 1))
    description = (
        '<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
        f'<collection sizeX="{4096 * nm}" sizeY="{2048 * nm}"><image>'
        f'<creationDate>2020</creationDate><device model="made up" version="1"/><pixels>{levels}</pixels>'
        f'<view sizeX="{WIDTH * nm}" sizeY="{HEIGHT * nm}" offsetX="{512 * nm}" offsetY="{256 * nm}"/><scanSettings>'
        "<objectiveSettings><objective>20</objective></objectiveSettings><illuminationSettings>"
        "<numericalAperture>0.4</numericalAperture><illuminationSource>brightfield</illuminationSource>"
        "</illuminationSettings>"
        "</scanSettings></image></collection></scn>"
    )
    return write(folder / "a.scn", (picture(), {**JPEG, **CENTIMETRES, "description": description}), (picture(4), JPEG))


def dicom(folder, change=lambda pixels: pixels, photometric="RGB", image_type="ORIGINAL/PRIMARY/VOLUME/NONE"):
    """A series in JPEG 2000, with a file for each level."""
    from pydicom import Dataset, FileMetaDataset, encaps, uid

    for shrink in (1, 4):
        frames, level = [jpeg_2000(change(block)) for block in blocks(picture(shrink))], Dataset()
        level.file_meta = FileMetaDataset()
        level.file_meta.TransferSyntaxUID = uid.JPEG2000
        level.SOPClassUID, level.SOPInstanceUID = uid.VLWholeSlideMicroscopyImageStorage, f"1.2.3.{shrink}"
        level.SeriesInstanceUID, level.ImageType = "1.2.3", image_type.split("/")
        level.TotalPixelMatrixRows, level.TotalPixelMatrixColumns = picture(shrink).shape[:2]
        level.Rows = level.Columns = 256
        level.SamplesPerPixel, level.BitsAllocated, level.BitsStored, level.HighBit = 3, 8, 8, 7
        level.PlanarConfiguration = level.PixelRepresentation = 0
        level.PhotometricInterpretation, level.DimensionOrganizationType = photometric, "TILED_FULL"
        level.SharedFunctionalGroupsSequence = [shared := Dataset()]
        shared.PixelMeasuresSequence = [measures := Dataset()]
        measures.PixelSpacing = [MPP * shrink / 1000] * 2
        level.NumberOfFrames, level.PixelData = len(frames), encaps.encapsulate(frames)
        level.save_as(folder / f"a{shrink}.dcm", enforce_file_format=True)
    return folder / "a1.dcm"


def dicom_from_aperio(folder):
    return dicom(folder, ycbcr)


def dicom_from_aperio_called_ybr(folder):
    return dicom(folder, ycbcr, "YBR_ICT")


READ_BY_BOTH = [
    aperio, aperio_with_a_large_photo, aperio_with_a_decimal_comma, aperio_with_odd_bytes, aperio_with_a_profile,
    aperio_jpeg_2000_ycbcr, generic, lzw_ycbcr, transparent, premultiplied, akoya, philips, ours,
]  # fmt: skip
UNKNOWN_TO_OPENSLIDE = [
    ome, ome_jpeg, ome_planar, ome_three_channels, ome_channels_from_blue, ome_12_bits, ome_12_bits_unstated,
    ome_16_bits, imagej,
]  # fmt: skip
ONLY_LOCAL = [leica, dicom, dicom_from_aperio, dicom_from_aperio_called_ybr]
