"""Sample answers for chapter 02: layer norm."""

import torch
import torch.nn.functional as F
from torch import nn

import gptref
from answers.registry import right, wrong
from gptref import layer_norm, row_means, row_variances


@wrong("row_variances", "divides by n - 1", "variance-n-minus-1")
def row_variances_unbiased(x):
    return x.var(dim=-1, keepdim=True)


@wrong("row_variances", "subtracts the mean of the whole tensor", "whole-tensor-statistic")
def row_variances_global_mean(x):
    return row_means((x - x.mean()) ** 2)


@wrong("row_variances", "returns the standard deviation", "std-for-variance")
def row_variances_std(x):
    return torch.std(x, -1, unbiased=False, keepdim=True)


@right("row_variances", "mean of squares minus square of the mean")
def row_variances_moments(x):
    return row_means(x * x) - row_means(x) ** 2


@right("row_variances", "torch.var with correction=0")
def row_variances_correction(x):
    return torch.var(x, dim=-1, correction=0).unsqueeze(-1)


@wrong("layer_norm", "uses torch.var's default, which divides by n - 1", "variance-n-minus-1")
def layer_norm_default_var(x, scale, shift, eps=1e-5):
    mean = x.mean(dim=-1, keepdim=True)
    var = x.var(dim=-1, keepdim=True)
    norm_x = (x - mean) / torch.sqrt(var + eps)
    return scale * norm_x + shift


@wrong("layer_norm", "adds eps outside the root", "eps-outside-root")
def layer_norm_eps_outside(x, scale, shift, eps=1e-5):
    return (x - row_means(x)) / (row_variances(x).sqrt() + eps) * scale + shift


@wrong(
    "layer_norm",
    "x.std() + eps: divides by n - 1, and eps is outside the root",
    "variance-n-minus-1 eps-outside-root",
)
def layer_norm_annotated(x, scale, shift, eps=1e-5):
    mean = x.mean(-1, keepdim=True)
    std = x.std(-1, keepdim=True)
    return scale * (x - mean) / (std + eps) + shift


@wrong("layer_norm", "never uses eps", "eps-ignored")
def layer_norm_no_eps(x, scale, shift, eps=1e-5):
    sigma, mu = torch.std_mean(x, dim=-1, correction=0, keepdim=True)
    z = (x - mu) / sigma
    return z * scale + shift


@wrong("layer_norm", "hard-codes 1e-5 in place of the eps argument", "eps-not-passed")
def layer_norm_fixed_eps(x, scale, shift, eps=1e-5):
    d = x - x.mean(-1, True)
    return shift + scale * d * torch.rsqrt(d.pow(2).mean(-1, True) + 1e-5)


@wrong("layer_norm", "normalises over axis 1, the tokens of a (B, T, D) input", "wrong-axis")
def layer_norm_axis_one(x, scale, shift, eps=1e-5):
    xmean = x.mean(1, keepdim=True)
    xvar = x.var(1, keepdim=True, unbiased=False)
    xhat = (x - xmean) / torch.sqrt(xvar + eps)
    return scale * xhat + shift


@wrong("layer_norm", "divides by the variance, with no root", "root-missing")
def layer_norm_no_root(x, scale, shift, eps=1e-5):
    top = x - row_means(x)
    bottom = row_variances(x) + eps
    return top / bottom * scale + shift


@wrong("layer_norm", "adds the shift before it scales", "shift-before-scale")
def layer_norm_shift_first(x, scale, shift, eps=1e-5):
    y = x - row_means(x)
    y = y / (row_variances(x) + eps) ** 0.5
    y = y + shift
    return y * scale


@wrong("layer_norm", "centres the caller's tensor in place", "input-changed")
def layer_norm_in_place(x, scale, shift, eps=1e-5):
    x -= x.mean(-1, keepdim=True)
    return x / torch.sqrt((x**2).mean(-1, keepdim=True) + eps) * scale + shift


@wrong(
    "layer_norm",
    "computes the statistics under no_grad, which changes x's gradient",
    "gradient-cut",
)
def layer_norm_frozen_stats(x, scale, shift, eps=1e-5):
    with torch.no_grad():
        var, mean = torch.var_mean(x, -1, correction=0, keepdim=True)
    return (x - mean) / (var + eps).sqrt() * scale + shift


@wrong("layer_norm", "hands the job to F.layer_norm", "uses-builtin")
def layer_norm_builtin(x, scale, shift, eps=1e-5):
    return F.layer_norm(x, x.shape[-1:], scale, shift, eps)


@wrong("layer_norm", "hands the job to gptref.layer_norm", "uses-reference")
def layer_norm_borrowed(x, scale, shift, eps=1e-5):
    return gptref.layer_norm(x, scale, shift, eps)


@right("layer_norm", "flattens the leading axes and loops over the rows")
def layer_norm_rows(x, scale, shift, eps=1e-5):
    rows = []
    for row in x.reshape(-1, x.shape[-1]):
        d = row - row.mean()
        rows.append(d / torch.sqrt(d.dot(d) / len(d) + eps) * scale + shift)
    return torch.stack(rows).view(x.shape)


@right("layer_norm", "works in float64, with addcmul, and casts back")
def layer_norm_double(x, scale, shift, eps=1e-5):
    h = x.double()
    h = (h - h.mean(-1, keepdim=True)) * (h.var(-1, unbiased=False, keepdim=True) + eps) ** -0.5
    return torch.addcmul(shift, h.to(x.dtype), scale)


@right("layer_norm", "the earlier helpers, with a debugging print left in")
def layer_norm_chatty(x, scale, shift, eps=1e-5):
    mu, var = row_means(x), row_variances(x)
    print("mu", mu.shape, "var", var.shape)
    return scale / torch.sqrt(var + eps) * (x - mu) + shift


@wrong("LayerNorm", "shift starts at ones", "shift-initial-value")
class LayerNormShiftOnes(nn.Module):
    def __init__(self, d_model, eps=1e-5):
        super().__init__()
        self.eps = eps
        self.scale = nn.Parameter(torch.ones(d_model))
        self.shift = nn.Parameter(torch.ones(d_model))

    def forward(self, x):
        return layer_norm(x, self.scale, self.shift, self.eps)


@wrong("LayerNorm", "stores eps but does not pass it on", "eps-not-passed")
class LayerNormEpsUnused(nn.Module):
    def __init__(self, d_model, eps=1e-5):
        super().__init__()
        self.scale, self.shift = (
            nn.Parameter(torch.ones(d_model)),
            nn.Parameter(torch.zeros(d_model)),
        )
        self.eps = eps

    def forward(self, x):
        return layer_norm(x, scale=self.scale, shift=self.shift)


@wrong("LayerNorm", "names its parameters gamma and beta", "misnamed-parameter")
class LayerNormGammaBeta(nn.Module):
    def __init__(self, d_model, eps=1e-5):
        super().__init__()
        self.gamma = nn.Parameter(torch.ones(d_model))
        self.beta = nn.Parameter(torch.zeros(d_model))
        self.epsilon = eps

    def forward(self, x):
        return layer_norm(x, self.gamma, self.beta, self.epsilon)


@wrong("LayerNorm", "its inline variance divides by n - 1", "variance-n-minus-1")
class LayerNormUnbiased(nn.Module):
    def __init__(self, d_model, eps=1e-5):
        super().__init__()
        self.eps = eps
        self.scale = nn.Parameter(torch.ones(d_model))
        self.shift = nn.Parameter(torch.zeros(d_model))

    def forward(self, x):
        v, m = torch.var_mean(x, dim=-1, keepdim=True)
        return self.shift + self.scale * (x - m) / (v + self.eps).sqrt()


@wrong("LayerNorm", "hands the normalising to an inner nn.LayerNorm", "uses-builtin")
class LayerNormWrapped(nn.Module):
    def __init__(self, d_model, eps=1e-5):
        super().__init__()
        self.norm = nn.LayerNorm(d_model, eps, elementwise_affine=False)
        self.scale = nn.Parameter(torch.ones(d_model))
        self.shift = nn.Parameter(torch.zeros(d_model))

    def forward(self, x):
        return self.norm(x) * self.scale + self.shift


@right("LayerNorm", "var_mean and rsqrt, with no helper")
class LayerNormRsqrt(nn.Module):
    def __init__(self, d_model, eps=1e-5):
        super().__init__()
        self._tiny = eps
        self.shift = nn.Parameter(torch.zeros(d_model))
        self.scale = nn.Parameter(torch.ones(d_model))

    def forward(self, x):
        var, mean = torch.var_mean(x, -1, correction=0, keepdim=True)
        return (x - mean) * torch.rsqrt(var + self._tiny) * self.scale + self.shift


@right("LayerNorm", "eps in a buffer, and a reset_parameters method")
class LayerNormBufferedEps(nn.Module):
    def __init__(self, d_model, eps=1e-5):
        super().__init__()
        self.register_buffer("eps", torch.tensor(eps))
        self.scale = nn.Parameter(torch.empty(d_model))
        self.shift = nn.Parameter(torch.empty(d_model))
        self.reset_parameters()

    def reset_parameters(self):
        nn.init.ones_(self.scale)
        nn.init.zeros_(self.shift)

    def forward(self, x):
        return layer_norm(x, self.scale, self.shift, self.eps)


@wrong(
    "layer_norm",
    "unbiased std, with eps added outside the root",
    "variance-n-minus-1 eps-outside-root",
)
def norm_harvard_form(x, scale, shift, eps=1e-5):
    return scale * (x - x.mean(-1, keepdim=True)) / (x.std(-1, keepdim=True) + eps) + shift


@wrong("layer_norm", "uses torch.var's default, which divides by n - 1", "variance-n-minus-1")
def norm_var_mean_default(x, scale, shift, eps=1e-5):
    var, mean = torch.var_mean(x, -1, keepdim=True)
    return (x - mean) * torch.rsqrt(var + eps) * scale + shift


@wrong("layer_norm", "clamps the variance at eps, where it should add eps", "eps-ignored")
def norm_clamped_variance(x, scale, shift, eps=1e-5):
    d = x - x.mean(-1, keepdim=True)
    return d / d.square().mean(-1, keepdim=True).clamp(min=eps).sqrt() * scale + shift


@wrong(
    "layer_norm",
    "centres x, but divides by the root mean square of the uncentred x",
    "variance-not-centred",
)
def norm_raw_second_moment(x, scale, shift, eps=1e-5):
    return (x - x.mean(-1, keepdim=True)) / (
        x.pow(2).mean(-1, keepdim=True) + eps
    ).sqrt() * scale + shift


@wrong("layer_norm", "computes the statistics under no_grad", "gradient-cut")
def norm_frozen_statistics(x, scale, shift, eps=1e-5):
    with torch.no_grad():
        var, mean = torch.var_mean(x, -1, correction=0, keepdim=True)
    return scale * (x - mean) / (var + eps).sqrt() + shift


@wrong("layer_norm", "names axis 2, so it works only on (B, T, D)", "wrong-axis")
def norm_axis_two(x, scale, shift, eps=1e-5):
    d = x - x.mean(2, keepdim=True)
    return d / ((d * d).mean(2, keepdim=True) + eps) ** 0.5 * scale + shift


@wrong("layer_norm", "** 1 / 2 halves the variance and takes no root", "root-missing")
def norm_power_precedence(x, scale, shift, eps=1e-5):
    var = x.var(-1, unbiased=False, keepdim=True)
    return (x - x.mean(-1, keepdim=True)) / ((var + eps) ** 1 / 2) * scale + shift


@wrong(
    "layer_norm",
    "shifts before it scales, and ignores the eps argument",
    "shift-before-scale eps-not-passed",
)
def norm_shift_first_fixed_eps(x, scale, shift, eps=1e-5):
    z = (x - x.mean(-1, keepdim=True)) / torch.sqrt(x.var(-1, correction=0, keepdim=True) + 1e-5)
    return (z + shift) * scale


@wrong(
    "layer_norm",
    "centres per token, but averages the variance over the whole tensor",
    "batch-rows-mix",
)
def norm_pooled_variance(x, scale, shift, eps=1e-5):
    d = x - x.mean(dim=-1, keepdim=True)
    return scale * d / torch.sqrt((d**2).mean() + eps) + shift


@wrong("layer_norm", "-= centres the caller's tensor", "input-changed")
def norm_centres_caller(x, scale, shift, eps=1e-5):
    x -= x.mean(-1, keepdim=True)
    return x / (x.square().mean(-1, keepdim=True) + eps).sqrt() * scale + shift


@right("layer_norm", "float64 inside, with the variance as E[x^2] - E[x]^2")
def norm_double_moments(x, scale, shift, eps=1e-5):
    y = x.double()
    mean = y.mean(-1, keepdim=True)
    var = (y * y).mean(-1, keepdim=True) - mean * mean
    return ((y - mean) / (var + eps).sqrt() * scale + shift).to(x.dtype)


@right("layer_norm", "a loop over the flattened rows")
def norm_row_by_row(x, scale, shift, eps=1e-5):
    rows = []
    for row in x.reshape(-1, x.shape[-1]):
        d = row - row.sum() / len(row)
        rows.append(d / torch.sqrt(d @ d / len(row) + eps) * scale + shift)
    return torch.stack(rows).reshape(x.shape)


@right("layer_norm", "einsum and addcmul, with eps added in place to a temporary")
def norm_einsum_addcmul(x, scale, shift, eps=1e-5):
    d = x - x.mean(-1)[..., None]
    var = torch.einsum("...d,...d->...", d, d) / x.size(-1)
    var += eps
    return torch.addcmul(shift, d * var.rsqrt()[..., None], scale)


class ScaleAndShift(nn.Module):
    def __init__(self, d_model, eps=1e-5):
        super().__init__()
        self.eps = eps
        self.scale = nn.Parameter(torch.ones(d_model))
        self.shift = nn.Parameter(torch.zeros(d_model))


@wrong("LayerNorm", "fixes eps at 1e-5, whatever it is given", "eps-not-passed")
class NormBookEps(ScaleAndShift):
    def __init__(self, d_model, eps=1e-5):
        super().__init__(d_model)

    def forward(self, x):
        var = x.var(dim=-1, keepdim=True, unbiased=False)
        return (
            self.scale * (x - x.mean(dim=-1, keepdim=True)) / torch.sqrt(var + self.eps)
            + self.shift
        )


@wrong(
    "LayerNorm",
    "is RMS norm: it never subtracts the mean",
    "mean-not-subtracted variance-not-centred",
)
class NormLlamaLike(ScaleAndShift):
    def forward(self, x):
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + self.eps) * self.scale + self.shift


@wrong("LayerNorm", "hands its job to torch.layer_norm", "uses-builtin")
class NormTorchBuiltin(ScaleAndShift):
    def forward(self, x):
        return torch.layer_norm(x, self.scale.shape, self.scale, self.shift, self.eps)


@wrong("LayerNorm", "subtracts the shift", "shift-subtracted")
class NormMinusShift(ScaleAndShift):
    def forward(self, x):
        var, mu = torch.var_mean(x, -1, correction=0, keepdim=True)
        return (x - mu) / (var + self.eps).sqrt() * self.scale - self.shift


@wrong("LayerNorm", "makes eps a learned parameter", "extra-parameter")
class NormLearnsEps(ScaleAndShift):
    def __init__(self, d_model, eps=1e-5):
        super().__init__(d_model, nn.Parameter(torch.tensor(eps)))

    def forward(self, x):
        var, mu = torch.var_mean(x, -1, correction=0, keepdim=True)
        return (x - mu) / (var + self.eps).sqrt() * self.scale + self.shift


@wrong("LayerNorm", "a bracket puts the scale in the divisor", "wrong-operation")
class NormScaleInDivisor(ScaleAndShift):
    def forward(self, x):
        d = x - x.mean(-1, keepdim=True)
        return d / (torch.sqrt((d * d).mean(-1, keepdim=True) + self.eps) * self.scale) + self.shift


@wrong(
    "LayerNorm",
    "starts with a random scale, and adds eps to the standard deviation",
    "scale-initial-value eps-outside-root",
)
class NormRandomStartEpsOutside(ScaleAndShift):
    def __init__(self, d_model, eps=1e-5):
        super().__init__(d_model, eps)
        self.scale = nn.Parameter(torch.randn(d_model))

    def forward(self, x):
        std, mu = torch.std_mean(x, -1, correction=0, keepdim=True)
        return self.scale * (x - mu) / (std + self.eps) + self.shift


@right("LayerNorm", "keeps eps as a buffer of another name, and makes shift before scale")
class NormEpsilonBuffer(nn.Module):
    def __init__(self, d_model, eps=1e-5):
        super().__init__()
        self.register_buffer("epsilon", torch.tensor(eps))
        self.shift = nn.Parameter(torch.zeros(d_model))
        self.scale = nn.Parameter(torch.ones(d_model))

    def forward(self, x):
        var, mu = torch.var_mean(x, -1, correction=0, keepdim=True)
        return (x - mu) * (var + self.epsilon).rsqrt() * self.scale + self.shift


@right("LayerNorm", "undoes Bessel's correction by hand, prints, and has a method named layer_norm")
class NormUndoesBessel(ScaleAndShift):
    def layer_norm(self, x):
        n = x.shape[-1]
        var = x.var(-1, keepdim=True) * (n - 1) / n if n > 1 else torch.zeros_like(x)
        return (x - x.mean(-1, keepdim=True)) / (var + self.eps).sqrt()

    def forward(self, x):
        print("normalising", x.shape)
        return self.layer_norm(x).mul(self.scale).add_(self.shift)


@wrong(
    "layer_norm", "divides by the root mean square of the uncentred input", "variance-not-centred"
)
def last_norm_uncentred(x, scale, shift, eps=1e-5):
    var = x.pow(2).mean(-1, keepdim=True)
    return (x - x.mean(-1, keepdim=True)) / (var + eps).sqrt() * scale + shift


@wrong(
    "layer_norm",
    "two mistakes: std divides by n - 1, and eps is outside the root",
    "variance-n-minus-1 eps-outside-root",
)
def last_norm_std_eps(x, scale, shift, eps=1e-5):
    return scale * (x - x.mean(-1, True)) / (x.std(-1, keepdim=True) + eps) + shift


@wrong("layer_norm", "clamps the variance at eps instead of adding eps", "eps-ignored")
def last_norm_clamped(x, scale, shift, eps=1e-5):
    d = x - x.mean(-1, keepdim=True)
    return d * d.square().mean(-1, keepdim=True).clamp(min=eps).rsqrt() * scale + shift


@right("layer_norm", "vector norm for the spread, and addcmul")
def last_norm_vector_norm(x, scale, shift, eps=1e-5):
    n = x.shape[-1]
    d = x - x.sum(-1, keepdim=True) / n
    var = torch.linalg.vector_norm(d, dim=-1, keepdim=True) ** 2 / n
    return torch.addcmul(shift, d * (var + eps) ** -0.5, scale)


class _Affine(nn.Module):
    def __init__(self, d_model, eps=1e-5):
        super().__init__()
        self.eps = eps
        self.scale = nn.Parameter(torch.ones(d_model))
        self.shift = nn.Parameter(torch.zeros(d_model))


@wrong("LayerNorm", "adds shift before multiplying by scale", "shift-before-scale")
class LastNormShiftFirst(_Affine):
    def forward(self, x):
        var, mean = torch.var_mean(x, -1, correction=0, keepdim=True)
        return self.scale * ((x - mean) / torch.sqrt(var + self.eps) + self.shift)


@wrong(
    "LayerNorm",
    "computes the statistics under no_grad, so input gradients are wrong",
    "gradient-cut",
)
class LastNormFrozenStats(_Affine):
    def forward(self, x):
        with torch.no_grad():
            var, mean = torch.var_mean(x, -1, correction=0, keepdim=True)
        return self.scale * (x - mean) / torch.sqrt(var + self.eps) + self.shift


@right("LayerNorm", "flattens to rows, and keeps eps in a buffer under another name")
class LastNormRows(nn.Module):
    def __init__(self, d_model, eps=1e-5):
        super().__init__()
        self.register_buffer("tiny", torch.tensor(eps))
        self.register_parameter("shift", nn.Parameter(torch.zeros(d_model)))
        self.register_parameter("scale", nn.Parameter(torch.ones(d_model)))

    def forward(self, x):
        rows = x.reshape(-1, x.shape[-1])
        rows = rows - rows.mean(1)[:, None]
        rows = rows / ((rows * rows).mean(1) + self.tiny).sqrt()[:, None]
        return (rows * self.scale + self.shift).reshape(x.shape)


@right("pooled_statistics", "takes in one piece at a time")
def pooled_in_turn(means, variances, sizes):
    count, mean, squares = 0, 0.0, 0.0
    for i, size in enumerate(sizes.tolist()):
        gap = means[..., i : i + 1] - mean
        squares = (
            squares + size * variances[..., i : i + 1] + gap**2 * count * size / (count + size)
        )
        count += size
        mean = mean + gap * size / count
    return mean, squares / count


@right("pooled_statistics", "repeats each piece's figures, once for each of its numbers")
def pooled_by_repeating(means, variances, sizes):
    centres = means.repeat_interleave(sizes, dim=-1)
    spreads = variances.repeat_interleave(sizes, dim=-1)
    return row_means(centres), row_means(spreads) + row_variances(centres)


@wrong("pooled_statistics", "averages the variances", "spread-between-missing")
def pooled_within_only(means, variances, sizes):
    column = sizes.float()[:, None] / sizes.sum()
    return means @ column, variances @ column


@wrong("pooled_statistics", "treats the pieces as equal", "piece-sizes-ignored")
def pooled_equally(means, variances, sizes):
    return row_means(means), row_means(variances) + row_variances(means)


@wrong("pooled_statistics", "mean of squares less square of mean", "variance-lost-to-rounding")
def pooled_by_squares(means, variances, sizes):
    weights = sizes / sum(sizes)
    mean = torch.sum(means * weights, -1, True)
    return mean, torch.sum((means * means + variances) * weights, -1, True) - mean * mean


@wrong("row_variances", "averages the deviations and then squares", "variance-always-zero")
def row_variances_squared_last(x):
    centred = x - row_means(x)
    return centred.mean(dim=-1, keepdim=True) ** 2


@wrong("layer_norm", "multiplies by the standard deviation", "std-multiplied")
def layer_norm_times_std(x, scale, shift, eps=1e-5):
    std = (row_variances(x) + eps).sqrt()
    return (x - row_means(x)) * std * scale + shift
