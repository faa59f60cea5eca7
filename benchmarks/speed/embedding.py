"""`embed` with dinov2-small on a generated slide, beside a plain float32 loop of OpenSlide and transformers."""

from slides import generated
from timing import in_fresh_process

SIDE_PX, MPP, PLAIN_TILES = 50_000, 0.25, 160

OURS = """
import sys, time
import styleaugmix as sam
from styleaugmix.cli.memory import keep_freed_memory
keep_freed_memory()
embed, encoder, inside = sam.embed, sam.Encoder.load("dinov2-small"), [0.0]
network = type(encoder.network)
def timed(self, pixels, forward=network.forward):
    began = time.perf_counter()
    output = forward(self, pixels)
    inside[0] += time.perf_counter() - began
    return output
network.forward = timed
print(next(line.split()[1] for line in open("/proc/self/status") if "VmRSS" in line))
began = time.perf_counter()
tiles = embed(encoder, *sys.argv[1:], mpp=0.75).slides["a"]
print(tiles, time.perf_counter() - began, inside[0])
"""

PLAIN = """
import sys, time
import h5py, openslide, torch, transformers
from torchvision.transforms import v2
model = transformers.AutoModel.from_pretrained("facebook/dinov2-small").eval()
slide, file = openslide.OpenSlide(sys.argv[1]), h5py.File(sys.argv[2])
span = file["coords"].attrs["patch_size_level0"]
level = slide.get_best_level_for_downsample(span / 224 * 1.01)
prepare = v2.Compose([
    v2.Resize(224), v2.ToImage(), v2.ToDtype(torch.float32, scale=True),
    v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
])
class Tiles(torch.utils.data.Dataset):
    corners = file["coords"][: int(sys.argv[3])].tolist()
    def __len__(self):
        return len(self.corners)
    def __getitem__(self, n):
        side = round(span / slide.level_downsamples[level])
        return prepare(slide.read_region(self.corners[n], level, (side, side)).convert("RGB"))
began = time.perf_counter()
with torch.inference_mode():
    for batch in torch.utils.data.DataLoader(Tiles(), 16, num_workers=1):
        model(batch).last_hidden_state[:, 0].numpy()
print(len(Tiles()) / (time.perf_counter() - began))
"""


def embed(data, scratch):
    slide = generated(data, scratch / "a.svs", SIDE_PX, MPP)
    (before, *figures), _, peak = in_fresh_process(OURS, slide, scratch / "out")
    tiles, whole, inside = map(float, figures)
    beyond = peak - int(before) * 1024 / 1e9
    [plain], _, _ = in_fresh_process(PLAIN, slide, scratch / "out" / "a.h5", PLAIN_TILES)
    print(f"{SIDE_PX:,} px a side, {tiles:,.0f} tiles of 224 px: {beyond:.2f} GB beyond the model")
    print(f"{1 - inside / whole:.1%} of the time is outside the network")
    print(f"{tiles / whole:.1f} tiles/s, and the plain loop {float(plain):.1f}: {tiles / whole / float(plain):.2f}x")
