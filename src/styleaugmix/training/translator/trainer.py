"""One step of StarGAN v2: two updates of the discriminator, two of the generator, and the moving averages."""

import copy
from collections.abc import Callable, Iterator
from contextlib import nullcontext

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from ...core.images import to_unit
from ...core.seeds import derive_seed
from ...data.batches import fed_to
from ...runtime.hardware import Hardware, place
from ...runtime.loop import Trainer
from ...translator.architecture import LATENT_SIZE
from ...translator.colours import jitter_colours
from ...translator.translator import Translator
from .crops import Crops, Place, draw_places
from .losses import PerceptualFeatures, fake_loss, r1_penalty, real_loss, structure_loss
from .settings import TranslatorSettings

_AVERAGE_DECAY = 0.999


def diversity_weight(settings: TranslatorSettings, step: int) -> float:
    """A function of the step alone, so that resuming cannot restart it."""
    return settings.diversity_weight * max(0.0, 1 - step / (settings.steps * 2 / 3))


class StarGanTrainer(Trainer):
    def __init__(
        self,
        translator: Translator,
        crops: Crops,
        settings: TranslatorSettings,
        hardware: Hardware,
        after_step: Callable[[int], None] = lambda done: None,
    ) -> None:
        super().__init__()
        self.crops, self.settings, self.hardware, self.after_step = crops, settings, hardware, after_step
        self.average = translator
        self.live = copy.deepcopy(translator).requires_grad_(True)
        shape = translator.description.architecture
        self.discriminator = shape.networks.build_discriminator(shape, crops.domains)
        self._weights = translator.domain_weights.cpu()
        place(self, hardware.device)
        self._stream: Iterator[Tensor] | None = None
        self._autocast = nullcontext if shape.traits.per_pixel else hardware.autocast
        self._perceive: Callable[[Tensor], Tensor] | None = None
        if settings.perceptual_weight:
            # Holding only its method keeps the frozen network out of checkpoints.
            vgg = PerceptualFeatures.pretrained(settings.perceptual_layer)
            self._perceive = place(vgg, hardware.device).forward

        networks: dict[str, nn.Module] = {**dict(self.live.named_children()), "discriminator": self.discriminator}
        self._parameters_of = {name: list(network.parameters()) for name, network in networks.items()}
        self._averaged = list(self.average.parameters()), list(self.live.parameters())
        self.optimisers = {
            name: torch.optim.Adam(
                parameters,
                settings.learning_rate * (settings.mapping_rate_share if name == "mapping" else 1),
                betas=(0.0, 0.99),
                weight_decay=settings.weight_decay,
                fused=True,
            )
            for name, parameters in self._parameters_of.items()
            if parameters
        }

    def step(self, step: int) -> Tensor:
        settings, device, live = self.settings, self.hardware.device, self.live
        domains, targets, _, latents = self._draw(step)
        self._stream = self._stream or fed_to(device, self._crops_of, range(step, settings.steps))
        crops, count = to_unit(next(self._stream)), len(domains)
        real, reference, other_reference = (crops * 2 - 1).chunk(3)
        source = jitter_colours(crops[:count], settings.source_jitter) * 2 - 1 if settings.source_jitter else real
        latent, other_latent = latents.to(device, non_blocking=True)
        with torch.no_grad(), self._autocast():
            perceived = self._perceive(source) if self._perceive else None

        # The generator does not change before its first update, so one translation serves both that and
        # the discriminator's first.
        with self._autocast():
            styles = live.mapping(latent, targets)
            translated = live.generator(source, styles)
            fakes = [translated.detach()]
            # A style that is measured gives its image by construction, so references would teach nothing.
            if learns_from_references := "encoder" in self.optimisers:
                with torch.no_grad():
                    fakes.append(live.generator(source, live.encoder(reference, targets)))
        r1_weight = settings.r1_weight * settings.r1_every * (step % settings.r1_every == 0)
        total = sum(
            self._update(self.discriminator_loss(real, domains, fake, targets, r1_weight), "discriminator")
            for fake in fakes
        )

        def loss(translated: Tensor, styles: Tensor, other_styles: Callable[[], Tensor]) -> Tensor:
            with self._autocast():
                terms = self.generator_terms(source, domains, translated, styles, targets, perceived)
                if diversity_weight(settings, step):
                    with torch.no_grad():
                        other = live.generator(source, other_styles())
                    terms["diversity"] = self.diversity_term(translated, other, step)
            return torch.stack(list(terms.values())).sum()

        from_latents = loss(translated, styles, lambda: live.mapping(other_latent, targets))
        total += self._update(from_latents, "generator", "mapping", "encoder")
        if learns_from_references:
            with self._autocast():
                with torch.no_grad():  # only the generator learns from references
                    styles = live.encoder(reference, targets)
                translated = live.generator(source, styles)
            total += self._update(loss(translated, styles, lambda: live.encoder(other_reference, targets)), "generator")

        # Early averages forget quickly, or a short run would end near its random start.
        get_ema_multi_avg_fn(min(_AVERAGE_DECAY, (1 + step) / (10 + step)))(*self._averaged, step)
        self.after_step(step + 1)
        return torch.as_tensor(total)

    def _draw(self, step: int) -> tuple[Tensor, Tensor, list[Place], Tensor]:
        """A step's domains, targets, crops and latents. They follow from its number, so crops can be cut ahead."""
        generator = torch.Generator().manual_seed(derive_seed(self.settings.seed, self.hardware.rank, step))
        count = -(-self.settings.batch_size // self.hardware.processes)
        domains, targets = torch.multinomial(self._weights, 2 * count, replacement=True, generator=generator).chunk(2)
        places = draw_places(torch.cat([domains, targets, targets]), generator)
        return domains, targets, places, torch.randn(2, count, LATENT_SIZE, generator=generator)

    def _crops_of(self, step: int) -> Tensor:
        return self.crops.cut(self._draw(step)[2], self.settings.size)

    def discriminator_loss(
        self, real: Tensor, domains: Tensor, fake: Tensor, targets: Tensor, r1_weight: float
    ) -> Tensor:
        real = real.detach().requires_grad_(r1_weight > 0)
        with self._autocast():
            real_logits, fake_logits = self.discriminator(real, domains), self.discriminator(fake, targets)
        loss = real_loss(real_logits) + fake_loss(fake_logits)
        return loss + r1_weight * r1_penalty(real_logits, real) if r1_weight else loss

    def generator_terms(
        self,
        source: Tensor,
        domains: Tensor,
        translated: Tensor,
        styles: Tensor,
        targets: Tensor,
        perceived: Tensor | None,
    ) -> dict[str, Tensor]:
        """The weighted terms that judge one translation."""
        settings, live = self.settings, self.live
        restored = live.generator(translated, live.encoder(source, domains))
        terms = {
            "adversarial": real_loss(self.discriminator(translated, targets)),
            "style": settings.style_weight * (live.encoder(translated, targets) - styles).abs().mean(),
            "cycle": settings.cycle_weight * F.l1_loss(restored, source),
        }
        if settings.structure_weight:
            terms["structure"] = settings.structure_weight * structure_loss(translated, source)
        if self._perceive and perceived is not None:
            terms["perceptual"] = settings.perceptual_weight * F.mse_loss(self._perceive(translated), perceived)
        return terms

    def diversity_term(self, translated: Tensor, other: Tensor, step: int) -> Tensor:
        """Rewards two styles of one domain for giving different images."""
        return -diversity_weight(self.settings, step) * F.l1_loss(translated, other)

    def _update(self, loss: Tensor, *networks: str) -> Tensor:
        parameters = [parameter for name in networks for parameter in self._parameters_of[name]]
        loss.backward(inputs=parameters)
        self.hardware.average_gradients(parameters)
        for optimiser in (self.optimisers[name] for name in networks if name in self.optimisers):
            optimiser.step()
            optimiser.zero_grad()
        return loss.detach()
