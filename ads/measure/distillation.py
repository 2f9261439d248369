"""The distillation loss: how far a student's class probabilities are from its teacher's. It needs torch."""

from torch import Tensor

TEMPERATURE = 2.0


def distillation_loss(logits: Tensor, teacher_logits: Tensor, class_weights: Tensor, counted: Tensor) -> Tensor:
    """Return the weighted mean over pixels of the KL divergence, as in Hinton and others (2015).

    Args:
        logits: The student's, N x classes x H x W.
        teacher_logits: The teacher's, of the same shape.
        class_weights: A pixel weighs as much as the teacher's class for it, so that rare classes are not drowned.
        counted: N x H x W, and true for the pixels that count. If there is none, the loss is 0.
    """
    student = (logits.float() / TEMPERATURE).log_softmax(dim=1)
    teacher = (teacher_logits.float() / TEMPERATURE).log_softmax(dim=1)
    divergence = (teacher.exp() * (teacher - student)).sum(dim=1)
    weights = class_weights[teacher.argmax(dim=1)] * counted
    # The square keeps the gradients as large as those of cross-entropy.
    return TEMPERATURE**2 * (divergence * weights).sum() / weights.sum().clamp(min=1e-6)
