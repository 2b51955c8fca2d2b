"""`EvqaModel`: an answer, a textual rationale and a visual rationale from a photo and a question."""

from functools import partial
from typing import Any

import torch
from torch import nn
from transformers import (
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForZeroShotObjectDetection,
    initialization,
)

from .answers_evqa import Candidates, ClassifierAnswerHead, GenerativeAnswerHead
from .card_evqa import ModelWithCard
from .configuration_evqa import EvqaConfig
from .decoder_evqa import Context, decoder_step
from .detectors_evqa import DETECTORS
from .fusion_evqa import ConnectorFusion, CrossModalFusion, masked_mean
from .grounding_evqa import GroundingHead, GroundingOutput, ZeroLinear
from .losses_evqa import AlignmentHead, box_loss, soft_answer_loss, token_loss
from .outputs_evqa import EvqaGeneration, EvqaOutput
from .pipeline_evqa import EvqaPipeline  # noqa: F401  (so that every saved checkpoint carries the pipeline's code)

__all__ = ["EvqaModel"]

Tensor = torch.Tensor
LOSS_TERMS = ("ans", "tr", "vr", "ta")


class EvqaModel(ModelWithCard):
    """Takes `EvqaProcessor`'s batches. `backbones` are loaded modules to use in place of newly built ones."""

    config_class = EvqaConfig
    base_model_prefix = "evqa"
    input_modalities = ("image", "text")
    accepts_loss_kwargs = False
    _supports_sdpa = True
    _no_split_modules = ["GroundingHead", "CrossModalTransformer"]
    _keep_in_fp32_modules_strict = ["grounding_head"]  # box coordinates need more than bfloat16's 8 bits

    def __init__(self, config: EvqaConfig, backbones: dict[str, nn.Module] | None = None) -> None:
        super().__init__(config)
        loaded = backbones or {}
        image_encoder = loaded.get("image_encoder") or AutoModel.from_config(config.vision_config)
        self.fusion: Any
        if config.question_config is None:
            self.fusion = ConnectorFusion(config, image_encoder, loaded.get("connector"))
        else:
            question_encoder = loaded.get("question_encoder") or AutoModel.from_config(config.question_config)
            self.fusion = CrossModalFusion(config, image_encoder, question_encoder)
        self.decoder: Any = loaded.get("decoder") or AutoModelForCausalLM.from_config(config.text_config)
        self.answer_head: Any = (
            ClassifierAnswerHead(config, self.fusion.width)
            if config.answer_head == "classifier"
            else GenerativeAnswerHead(config)
        )
        self.alignment_head = AlignmentHead(config, self.fusion.width)
        self.detector: Any = None
        if config.detector_config is not None:
            kind = DETECTORS[config.detector_config.model_type]
            build = partial(AutoModelForZeroShotObjectDetection.from_config, **kind.build_options)
            self.detector = kind(loaded.get("detector") or build(config.detector_config))
            self.grounding_head = GroundingHead(config, self.detector.query_width, self.detector.region_width)
        self.runtime: Any = None  # compiled stand-ins for the towers and the decoder, if any
        self.post_init()
        # `post_init` asks only direct children, and would lose the box heads that Grounding DINO ties.
        self.all_tied_weights_keys = self.get_expanded_tied_weights_keys(all_submodels=True)

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        if isinstance(module, ZeroLinear):
            initialization.zeros_(module.weight)
        elif isinstance(module, AlignmentHead):
            projection = nn.init.orthogonal_(torch.empty(module.cross_projection.shape, dtype=torch.float32))
            initialization.copy_(module.cross_projection, projection)

    def towers(self) -> list[nn.Module]:
        """The parts that training leaves frozen."""
        names = ("image_encoder", "connector", "question_encoder")
        parts = [*(getattr(self.fusion, name, None) for name in names), self.detector]
        return [part for part in parts if part is not None]

    def train(self, mode: bool = True) -> "EvqaModel":
        super().train(mode)
        for tower in self.towers():
            tower.eval()
        return self

    def get_input_embeddings(self) -> nn.Module:
        return self.decoder.get_input_embeddings()

    def _part(self, name: str, eager: Any) -> Any:
        return (self.runtime and self.runtime.part(name, self)) or eager

    @torch.no_grad()
    def encode_image(self, pixel_values: Tensor) -> Tensor:
        """The frozen image tower's output, which `forward` and `generate` take as `image_features`."""
        return self._part("image", self.fusion.encode)(pixel_values.to(self.device, self.dtype))

    @torch.no_grad()
    def encode_regions(self, detector_pixel_values: Tensor) -> Tensor:
        """The frozen detector's reading of the photo, which `forward` and `ground` take as `detector_features`."""
        return self._part("regions", self.detector.encode)(detector_pixel_values.to(self.device, self.dtype))

    def _read(self, embeddings: Tensor, mask: Tensor) -> Context:
        return Context.start(self._part("decoder", partial(decoder_step, self.decoder)), embeddings, mask)

    def _read_text(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        prefix_ids: Tensor,
        prefix_mask: Tensor,
        prefix_slots: Tensor,
        prefix_index: Tensor,
        photo_index: Tensor,
        pixel_values: Tensor | None = None,
        image_features: Tensor | None = None,
        question_ids: Tensor | None = None,
        question_mask: Tensor | None = None,
        **_: Any,
    ) -> tuple[Context, Tensor | None]:
        """Read each distinct prefix once, then every row's text. Also returns the fusion's own f_cross, if any."""
        embed = self.get_input_embeddings()
        prefixes, cross = embed(prefix_ids), None
        if pixel_values is not None:
            image_features = self.encode_image(pixel_values)
        if image_features is not None:
            slots, cross = self.fusion(image_features.to(prefixes.dtype), photo_index, question_ids, question_mask)
            prefixes = prefixes.index_put((prefix_slots,), slots.to(prefixes.dtype))
        elif prefix_slots.any():
            raise ValueError("the batch has photos, but neither pixel_values nor image_features")
        return self._read(prefixes, prefix_mask).select(prefix_index).read(embed(input_ids), attention_mask), cross

    def forward(
        self,
        labels: Tensor | None = None,
        target_boxes: Tensor | None = None,
        target_counts: Any = None,
        **inputs: Any,
    ) -> EvqaOutput:
        """Takes the processor's batch. `inputs` are the arguments of `_read_text`, `_text_losses` and `ground`."""
        if labels is None and target_boxes is None:
            states = self._read_text(**inputs)[0].states
            return EvqaOutput(logits=self.decoder.get_output_embeddings()(states[:, -1]))

        terms = dict.fromkeys(LOSS_TERMS, torch.zeros(0, device=self.device))  # a value for each record
        logits, answer_logits, grounding = None, None, GroundingOutput()
        if labels is not None:
            context, cross = self._read_text(**inputs)
            text_terms, logits, answer_logits = self._text_losses(context.states, cross, labels, **inputs)
            terms |= text_terms
        if target_boxes is not None:
            grounding = self.ground(**inputs)
            terms["vr"] = box_loss(grounding, target_boxes, target_counts, inputs["phrase_rows"])

        means = {name: values.sum() / max(len(values), 1) for name, values in terms.items()}
        return EvqaOutput(
            loss=self.total_loss(means),
            logits=logits,
            loss_dict=means,
            loss_counts={name: len(values) for name, values in terms.items()},
            answer_logits=answer_logits,
            box_scores=grounding.scores,
            pred_boxes=grounding.boxes,
        )

    def total_loss(self, terms: dict[str, Any]) -> Any:
        return terms["ans"] + terms["tr"] + terms["vr"] + self.config.alignment_weight * terms["ta"]

    def _text_losses(
        self,
        states: Tensor,
        cross: Tensor | None,
        labels: Tensor,
        input_ids: Tensor,
        photo_index: Tensor,
        prompt_mask: Tensor,
        rationale_mask: Tensor,
        clue_mask: Tensor | None = None,
        answer_scores: Tensor | None = None,
        **_: Any,
    ) -> tuple[dict[str, Tensor], Tensor, Tensor | None]:
        """L_ans, L_tr and L_ta, with the token logits and the classifier's."""
        rows, places = (labels >= 0).nonzero(as_tuple=True)
        logits, tokens = self.decoder.get_output_embeddings()(states[rows, places - 1]), labels[rows, places]
        explains = rationale_mask[rows, places]
        terms = {
            "ans": token_loss(logits[~explains], tokens[~explains], rows[~explains]),
            "tr": token_loss(logits[explains], tokens[explains], rows[explains]),
        }
        answer_logits, has_photo = None, photo_index >= 0
        if has_photo.any():
            cross = masked_mean(states, prompt_mask) if cross is None else cross
            aligned = has_photo & rationale_mask.any(1)
            terms["ta"] = self.alignment_head(masked_mean(states, rationale_mask)[aligned], cross[aligned])
            if answer_scores is not None:
                answer_logits = self.answer_head(cross, self.get_input_embeddings()(input_ids), clue_mask)
                answered = has_photo & (answer_scores[:, 0] >= 0)
                terms["ans"] = soft_answer_loss(answer_logits[answered], answer_scores[answered])
        return terms, logits, answer_logits

    @torch.no_grad()
    def generate(
        self,
        cue_ids: Tensor,
        candidate_ids: Tensor | None = None,
        candidate_mask: Any = None,
        candidate_rows: Any = None,
        num_beams: int | None = None,
        explain: bool = True,
        **inputs: Any,
    ) -> EvqaGeneration:
        """The answers and their rationales, from one pass over a processor batch that has no targets."""
        if self.training:
            raise ValueError("call model.eval() before generate()")
        prompt, cross = self._read_text(**inputs)
        cross = masked_mean(prompt.states, inputs["attention_mask"]) if cross is None else cross
        candidates = None if candidate_ids is None else Candidates(candidate_ids, candidate_mask, candidate_rows)
        beams = (num_beams or self.config.rationale_beams) if explain else 0
        answers, rationales = self.answer_head.respond(self.decoder, prompt, cross, cue_ids, candidates, beams)
        has_rivals = [candidates is not None and (candidates.rows == row).sum() > 1 for row in range(len(answers))]
        return EvqaGeneration(
            answer_ids=[answer.ids for answer in answers],
            rationale_ids=rationales,
            scores=[
                answer.share if rivals else self._calibrate(answer.probability)
                for answer, rivals in zip(answers, has_rivals, strict=True)
            ],
            probabilities=[answer.probability for answer in answers],
            choices=[answer.choice for answer in answers],
        )

    def _calibrate(self, probability: float) -> float:
        if self.config.calibration is None:
            return probability
        slope, intercept = self.config.calibration
        return float((slope * torch.tensor(probability).logit(eps=1e-6) + intercept).sigmoid())

    def phrase_states(self, sentence_ids: Tensor, sentence_mask: Tensor, owners: Tensor, phrase_mask: Tensor) -> Tensor:
        """(phrases, hidden). The decoder reads the sentence alone, so any system's sentence can be grounded."""
        states = self._read(self.get_input_embeddings()(sentence_ids), sentence_mask).states
        return masked_mean(states[owners], phrase_mask)

    def ground(
        self,
        sentence_ids: Tensor,
        sentence_mask: Tensor,
        phrase_mask: Tensor,
        phrase_sentences: Tensor,
        phrase_rows: Tensor,
        phrase_plurals: Tensor,
        query_ids: Tensor,
        query_mask: Tensor,
        photo_index: Tensor,
        detector_pixel_values: Tensor | None = None,
        detector_features: Any = None,
        **_: Any,
    ) -> GroundingOutput:
        """Score boxes for the phrases from `EvqaProcessor.encode_phrases`. `photo_index` gives each row's photo."""
        if self.detector is None:
            raise ValueError("this model is Ours-C: it has no grounding head")
        if detector_pixel_values is not None:
            detector_features = self.encode_regions(detector_pixel_values)
        states = self.phrase_states(sentence_ids, sentence_mask, phrase_sentences, phrase_mask)
        features = detector_features.to(self.dtype)
        detect = partial(self.detector, features, photo_index[phrase_rows], phrase_rows, query_ids, query_mask)
        return self.grounding_head(states, phrase_plurals, detect)
