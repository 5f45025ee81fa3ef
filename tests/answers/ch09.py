"""Sample answers for chapter 09: generation."""

import math

import torch
import torch.nn.functional as F

from answers.registry import right, wrong
from gptref import next_token_probs, softmax, top_k_filter, top_p_filter, top_p_mask


@wrong(
    "generate_greedy",
    "appends to the cropped window, losing the start of the text",
    "appended-to-window",
)
def greedy_cropped_result(model, ids, max_new_tokens, context_length, eos_id=None):
    for _ in range(max_new_tokens):
        ids = ids[:, -context_length:]
        next_id = model(ids)[:, -1].argmax(dim=-1, keepdim=True)
        ids = torch.cat([ids, next_id], dim=1)
        if next_id.item() == eos_id:
            break
    return ids


@wrong("generate_greedy", "never crops", "window-not-cropped")
def greedy_uncropped(model, ids, max_new_tokens, context_length, eos_id=None):
    tokens = ids[0].tolist()
    for _ in range(max_new_tokens):
        tokens.append(int(model(torch.tensor([tokens]))[0, -1].argmax()))
        if tokens[-1] == eos_id:
            break
    return torch.tensor([tokens])


@wrong("generate_greedy", "feeds the first context_length tokens, not the last", "window-wrong")
def greedy_first_window(model, ids, max_new_tokens, context_length, eos_id=None):
    out = ids.clone()
    with torch.no_grad():
        for _ in range(max_new_tokens):
            logits = model(out[:, :context_length])
            best = torch.argmax(logits[0, -1])
            out = torch.hstack((out, best.view(1, 1)))
            if eos_id is not None and best == eos_id:
                return out
    return out


@wrong("generate_greedy", "stops before appending eos_id", "eos-not-appended")
def greedy_eos_dropped(model, ids, max_new_tokens, context_length, eos_id=None):
    idx = ids
    for _ in range(max_new_tokens):
        idx_cond = idx[:, -context_length:]
        with torch.no_grad():
            logits = model(idx_cond)
        idx_next = torch.argmax(logits[:, -1, :], dim=-1, keepdim=True)
        if idx_next == eos_id:
            break
        idx = torch.cat((idx, idx_next), dim=1)
    return idx


@wrong("generate_greedy", "tests eos_id's truth, so 0 never stops it", "zero-is-false")
def greedy_truthy_eos(model, ids, max_new_tokens, context_length, eos_id=None):
    for _ in range(max_new_tokens):
        _, token = model(ids[:, -context_length:])[:, -1:].max(-1)
        ids = torch.cat((ids, token), -1)
        if eos_id and token.item() == eos_id:
            break
    return ids


@wrong("generate_greedy", "an eos_id anywhere in the prompt stops it", "eos-in-prompt")
def greedy_eos_in_prompt(model, ids, max_new_tokens, context_length, eos_id=None):
    text, made = ids[0].tolist(), 0
    while made < max_new_tokens and eos_id not in text:
        window = torch.tensor(text[-context_length:]).unsqueeze(0)
        text += [model(window)[0][-1].argmax().item()]
        made += 1
    return torch.tensor(text).unsqueeze(0)


@wrong("generate_greedy", "returns only the continuation", "prompt-dropped")
def greedy_new_only(model, ids, max_new_tokens, context_length, eos_id=None):
    prompt, new = ids[0].tolist(), []
    for _ in range(max_new_tokens):
        scores = model(torch.tensor([(prompt + new)[-context_length:]]))
        new.append(scores[0, -1].argmax().item())
        if new[-1] == eos_id:
            break
    return torch.tensor([new], dtype=torch.long)


@wrong("generate_greedy", "treats max_new_tokens as the total length", "token-count")
def greedy_total_length(model, ids, max_new_tokens, context_length, eos_id=None):
    for _ in range(ids.size(1), max_new_tokens):
        ids = torch.cat([ids, model(ids[:, -context_length:]).argmax(-1)[:, -1:]], 1)
        if int(ids[0, -1]) == eos_id:
            break
    return ids


@wrong("generate_greedy", "samples instead of taking the likeliest token", "random-result")
def greedy_samples(model, ids, max_new_tokens, context_length, eos_id=None):
    for _ in range(max_new_tokens):
        probs = F.softmax(model(ids[:, -context_length:])[:, -1, :], dim=-1)
        choice = torch.multinomial(probs, num_samples=1)
        ids = torch.cat((ids, choice), dim=1)
        if choice.item() == eos_id:
            break
    return ids


@wrong("generate_greedy", "reads the first position's logits", "wrong-position")
def greedy_first_position(model, ids, max_new_tokens, context_length, eos_id=None):
    sequence = ids
    for _ in range(max_new_tokens):
        predictions = model(sequence[:, -context_length:]).squeeze(0)
        word = predictions[0].argmax().item()
        sequence = F.pad(sequence, (0, 1), value=word)
        if word == eos_id:
            break
    return sequence


@right("generate_greedy", "a Python list, under inference_mode")
def greedy_list(model, ids, max_new_tokens, context_length, eos_id=None):
    tokens = ids[0].tolist()
    for _ in range(max_new_tokens):
        with torch.inference_mode():
            tokens.append(model(torch.tensor([tokens[-context_length:]]))[0, -1].argmax().item())
        if tokens[-1] == eos_id:
            break
    return torch.tensor([tokens])


@right("generate_greedy", "fills a preallocated tensor")
def greedy_preallocated(model, ids, max_new_tokens, context_length, eos_id=None):
    out = F.pad(ids, (0, max_new_tokens))
    for t in range(ids.shape[1], out.shape[1]):
        out[0, t] = model(out[:, max(0, t - context_length) : t])[0, -1].argmax()
        if eos_id is not None and out[0, t] == eos_id:
            return out[:, : t + 1]
    return out


@right("generate_greedy", "recursion, with topk")
def greedy_recursive(model, ids, max_new_tokens, context_length, eos_id=None):
    if max_new_tokens == 0:
        return ids
    new = model(ids[:, -context_length:])[:, -1].topk(1).indices
    left = 0 if new.item() == eos_id else max_new_tokens - 1
    return greedy_recursive(model, torch.cat([ids, new], 1), left, context_length, eos_id)


@wrong("top_k_filter", "crashes when k exceeds V", "top-k-exceeds-vocabulary")
def top_k_unclamped(logits, k):
    return logits.masked_fill(logits < logits.topk(k).values[..., -1:], -math.inf)


@wrong("top_k_filter", "writes -inf into the caller's logits", "input-changed")
def top_k_in_place(logits, k):
    v, _ = torch.topk(logits, min(k, logits.size(-1)))
    logits[logits < v[..., [-1]]] = -float("Inf")
    return logits


@wrong("top_k_filter", "drops the k-th token as well", "top-k-off-by-one")
def top_k_strict(logits, k):
    kth = logits.sort(descending=True).values[..., :k][..., -1:]
    return torch.where(logits > kth, logits, -math.inf)


@wrong("top_k_filter", "fills with zero", "filter-fill-value")
def top_k_zeros(logits, k):
    values, indices = logits.topk(min(k, logits.shape[-1]))
    return torch.zeros_like(logits).scatter(-1, indices, values)


@right("top_k_filter", "scatters the best into a tensor of -inf")
def top_k_scatter(logits, k):
    best = logits.topk(min(k, logits.size(-1)))
    return torch.full_like(logits, -math.inf).scatter_(-1, best.indices, best.values)


@right("top_k_filter", "ranks by a double argsort")
def top_k_ranks(logits, k):
    return logits.where(logits.argsort(-1, descending=True).argsort(-1) < k, -math.inf)


@wrong("top_p_mask", "drops the token that crosses p", "top-p-drops-crossing-token")
def top_p_mask_short(sorted_probs, p):
    return sorted_probs.cumsum(-1) <= p


@wrong(
    "top_p_mask",
    "always keeps the first token, but drops any other that crosses p",
    "top-p-drops-crossing-token",
)
def top_p_mask_first_only(sorted_probs, p):
    keep = torch.cumsum(sorted_probs, dim=-1) < p
    keep[..., 0] = True
    return keep


@wrong("top_p_mask", "True marks the tokens to remove", "filter-inverted")
def top_p_mask_inverted(sorted_probs, p):
    before = sorted_probs.cumsum(-1) - sorted_probs
    return before > p


@right("top_p_mask", "counts the totals below p and compares with a range")
def top_p_mask_count(sorted_probs, p):
    last = (sorted_probs.cumsum(-1) < p).sum(-1, keepdim=True)
    return torch.arange(sorted_probs.shape[-1]) <= last


@right("top_p_mask", "shifts the removal mask one place to the right")
def top_p_mask_shifted(sorted_probs, p):
    remove = sorted_probs.cumsum(dim=-1) >= p
    remove[..., 1:] = remove[..., :-1].clone()
    remove[..., 0] = False
    return ~remove


@wrong("top_p_filter", "drops the token that crosses p", "top-p-drops-crossing-token")
def top_p_drops_crossing(logits, p):
    probs, order = logits.softmax(-1).sort(descending=True)
    remove = probs.cumsum(-1) > p
    return logits.masked_fill(remove.scatter(-1, order, remove), -math.inf)


@wrong("top_p_filter", "leaves the logits in sorted order", "top-p-not-unsorted")
def top_p_left_sorted(logits, p):
    ordered, _ = torch.sort(logits, dim=-1, descending=True)
    return torch.where(top_p_mask(softmax(ordered), p), ordered, -math.inf)


@wrong("top_p_filter", "undoes the sort with gather instead of scatter", "top-p-not-unsorted")
def top_p_gather(logits, p):
    order = logits.argsort(-1, descending=True)
    keep = top_p_mask(softmax(logits).gather(-1, order), p)
    return logits.masked_fill(~keep.gather(-1, order), float("-inf"))


@wrong("top_p_filter", "adds up logits instead of probabilities", "top-p-on-logits")
def top_p_no_softmax(logits, p):
    s = logits.sort(dim=-1, descending=True)
    mask = top_p_mask(s.values, p)
    mask = torch.zeros_like(mask).scatter(-1, s.indices, mask)
    return logits.where(mask, -math.inf)


@right("top_p_filter", "a Python loop over rows and tokens")
def top_p_loop(logits, p):
    rows = logits.reshape(-1, logits.shape[-1])
    out = torch.full(rows.shape, -math.inf, dtype=logits.dtype)
    for r, row in enumerate(rows):
        probs, total = row.softmax(0).tolist(), 0.0
        for i in row.argsort(descending=True).tolist():
            out[r, i] = row[i]
            total += probs[i]
            if total >= p:
                break
    return out.view(logits.shape)


@right("top_p_filter", "sorts upwards and removes the tail that sums to at most 1 - p")
def top_p_ascending(logits, p):
    ordered, order = torch.sort(logits)
    remove = ordered.softmax(-1).cumsum(-1) <= 1 - p
    remove[..., -1] = False
    return logits.masked_fill(remove.scatter(-1, order, remove), -math.inf)


@right("top_p_filter", "turns the last kept logit into a threshold, with no scatter")
def top_p_threshold(logits, p):
    ordered = logits.sort(descending=True).values
    kept = top_p_mask(softmax(ordered), p).sum(-1, keepdim=True)
    return logits.masked_fill(logits < ordered.gather(-1, kept - 1), -math.inf)


@wrong("next_token_probs", "applies the temperature after the filters", "controls-order")
def probs_temperature_last(logits, temperature=1.0, top_k=None, top_p=None):
    if top_k is not None:
        logits = top_k_filter(logits, top_k)
    if top_p is not None:
        logits = top_p_filter(logits, top_p)
    return softmax(logits / temperature)


@wrong("next_token_probs", "applies top-p before top-k", "controls-order")
def probs_top_p_first(logits, temperature=1.0, top_k=None, top_p=None):
    z = logits / temperature
    z = top_p_filter(z, top_p) if top_p else z
    z = top_k_filter(z, top_k) if top_k else z
    return z.softmax(-1)


@wrong("next_token_probs", "elif skips top-p whenever top-k is given", "control-ignored")
def probs_elif(logits, temperature=1.0, top_k=None, top_p=None):
    scaled = logits / temperature
    if top_k:
        scaled = top_k_filter(scaled, k=top_k)
    elif top_p:
        scaled = top_p_filter(scaled, p=top_p)
    return F.softmax(scaled, dim=-1)


@wrong("next_token_probs", "divides the caller's logits in place", "input-changed")
def probs_in_place(logits, temperature=1.0, top_k=None, top_p=None):
    logits /= temperature
    for keep, setting in [(top_k_filter, top_k), (top_p_filter, top_p)]:
        if setting is not None:
            logits = keep(logits, setting)
    return torch.softmax(logits, -1)


@right("next_token_probs", "log-probabilities through a table of filters")
def probs_in_logs(logits, temperature=1.0, top_k=None, top_p=None):
    z = F.log_softmax(logits * (1 / temperature), dim=-1)
    for keep, setting in ((top_k_filter, top_k), (top_p_filter, top_p)):
        z = z if setting is None else keep(z, setting)
    return (z - z.logsumexp(-1, keepdim=True)).exp()


@wrong("sample_next_token", "takes the likeliest token instead of drawing", "not-random")
def sample_argmax(logits, temperature=1.0, top_k=None, top_p=None):
    return next_token_probs(logits, temperature, top_k, top_p).argmax(-1, keepdim=True)


@wrong("sample_next_token", "passes probabilities to Categorical as logits", "softmax-twice")
def sample_softmax_twice(logits, temperature=1.0, top_k=None, top_p=None):
    probs = next_token_probs(logits, temperature, top_k, top_p)
    return torch.distributions.Categorical(logits=probs).sample().unsqueeze(1)


@wrong("sample_next_token", "does not pass top_p on", "control-ignored")
def sample_no_top_p(logits, temperature=1.0, top_k=None, top_p=None):
    return torch.multinomial(next_token_probs(logits, temperature=temperature, top_k=top_k), 1)


@right("sample_next_token", "torch.distributions.Categorical")
def sample_categorical(logits, temperature=1.0, top_k=None, top_p=None):
    probs = next_token_probs(logits, temperature, top_k, top_p)
    return torch.distributions.Categorical(probs).sample()[:, None]


@right("sample_next_token", "the exponential race, with no multinomial")
def sample_race(logits, temperature=1.0, top_k=None, top_p=None):
    probs = next_token_probs(logits, temperature, top_k, top_p)
    return (probs / torch.empty_like(probs).exponential_()).argmax(-1, keepdim=True)


@wrong("generate_greedy", "stops without appending the end token", "eos-not-appended")
def greedy_breaks_before_append(model, ids, max_new_tokens, context_length, eos_id=None):
    tokens = ids[0].tolist()
    while len(tokens) < ids.shape[1] + max_new_tokens:
        best = int(model(torch.tensor([tokens[-context_length:]]))[0, -1].argmax())
        if best == eos_id:
            break
        tokens.append(best)
    return torch.tensor([tokens])


@wrong("generate_greedy", "an eos_id of 0 is treated as none", "zero-is-false")
def greedy_truthy_eos_again(model, ids, max_new_tokens, context_length, eos_id=None):
    for _ in range(max_new_tokens):
        idx_cond = ids[:, -context_length:]
        with torch.no_grad():
            logits = model(idx_cond)[:, -1, :]
        idx_next = torch.argmax(logits, dim=-1, keepdim=True)
        ids = torch.cat((ids, idx_next), dim=1)
        if eos_id and idx_next.item() == eos_id:
            break
    return ids


@wrong("generate_greedy", "an end token in the prompt stops it", "eos-in-prompt")
def greedy_eos_anywhere(model, ids, max_new_tokens, context_length, eos_id=None):
    tokens = ids[0].tolist()
    while len(tokens) < ids.shape[1] + max_new_tokens:
        best = int(model(torch.tensor([tokens[-context_length:]]))[0, -1].argmax())
        tokens.append(best)
        if eos_id in tokens:
            break
    return torch.tensor([tokens])


@wrong("generate_greedy", "crops the text itself, so the prompt is lost", "appended-to-window")
def greedy_crops_result(model, ids, max_new_tokens, context_length, eos_id=None):
    for _ in range(max_new_tokens):
        ids = ids[:, -context_length:]
        with torch.no_grad():
            logits = model(ids)[:, -1, :]
        idx_next = torch.argmax(logits, dim=-1, keepdim=True)
        ids = torch.cat((ids, idx_next), dim=1)
        if eos_id is not None and idx_next.item() == eos_id:
            break
    return ids


@wrong("generate_greedy", "feeds one token fewer than the context allows", "window-wrong")
def greedy_leaves_room(model, ids, max_new_tokens, context_length, eos_id=None):
    for _ in range(max_new_tokens):
        idx_cond = ids[:, -(context_length - 1) :]
        with torch.no_grad():
            logits = model(idx_cond)[:, -1, :]
        idx_next = torch.argmax(logits, dim=-1, keepdim=True)
        ids = torch.cat((ids, idx_next), dim=1)
        if eos_id is not None and idx_next.item() == eos_id:
            break
    return ids


@wrong("generate_greedy", "counts the prompt against max_new_tokens", "token-count")
def greedy_total_budget(model, ids, max_new_tokens, context_length, eos_id=None):
    tokens = ids[0].tolist()
    while len(tokens) < max_new_tokens:
        best = int(model(torch.tensor([tokens[-context_length:]]))[0, -1].argmax())
        tokens.append(best)
        if best == eos_id:
            break
    return torch.tensor([tokens])


@wrong(
    "generate_greedy",
    "feeds the first tokens, not the last, and makes one step too many",
    "token-count window-wrong",
)
def greedy_head_window_extra_step(model, ids, max_new_tokens, context_length, eos_id=None):
    tokens = ids[0].tolist()
    while len(tokens) <= ids.shape[1] + max_new_tokens:
        best = int(model(torch.tensor([tokens[:context_length]]))[0, -1].argmax())
        tokens.append(best)
        if best == eos_id:
            break
    return torch.tensor([tokens])


@right("generate_greedy", "keeps the tokens in a Python list, without no_grad")
def greedy_python_list(model, ids, max_new_tokens, context_length, eos_id=None):
    tokens = ids[0].tolist()
    while len(tokens) < ids.shape[1] + max_new_tokens:
        best = int(model(torch.tensor([tokens[-context_length:]]))[0, -1].argmax())
        tokens.append(best)
        if best == eos_id:
            break
    return torch.tensor([tokens])


@right("generate_greedy", "inference_mode, and topk of the probabilities")
def greedy_inference_topk(model, ids, max_new_tokens, context_length, eos_id=None):
    for _ in range(max_new_tokens):
        idx_cond = ids[:, -context_length:]
        with torch.inference_mode():
            logits = model(idx_cond)[:, -1, :]
        idx_next = logits.double().softmax(-1).topk(1).indices
        ids = torch.cat((ids, idx_next), dim=1)
        if eos_id is not None and idx_next.item() == eos_id:
            break
    return ids


@right("generate_greedy", "writes into a buffer made in advance")
def greedy_preallocated_again(model, ids, max_new_tokens, context_length, eos_id=None):
    n = ids.size(1)
    out = F.pad(ids, (0, max_new_tokens))
    model.eval()
    for t in range(n, n + max_new_tokens):
        out[0, t] = model(out[:, max(0, t - context_length) : t])[0, -1].argmax()
        if out[0, t].item() == eos_id:
            return out[:, : t + 1]
    return out


@wrong("top_k_filter", "overwrites the caller's logits", "input-changed")
def topk_writes_to_input(logits, k):
    v, _ = torch.topk(logits, min(k, logits.size(-1)))
    logits[logits < v[..., [-1]]] = -math.inf
    return logits


@wrong("top_k_filter", "<= removes the k-th largest too", "top-k-off-by-one")
def topk_drops_threshold(logits, k):
    v, _ = torch.topk(logits, min(k, logits.size(-1)))
    return logits.masked_fill(logits <= v[..., -1:], -math.inf)


@wrong("top_k_filter", "one threshold serves every row", "top-k-threshold")
def topk_shared_threshold(logits, k):
    v, _ = torch.topk(logits, min(k, logits.size(-1)))
    return torch.where(logits >= v.min(), logits, -math.inf)


@wrong("top_k_filter", "limits k by len(logits), the first axis", "filter-count")
def topk_clamps_to_len(logits, k):
    v = logits.topk(min(k, len(logits))).values
    return logits.masked_fill(logits < v[..., -1:], -math.inf)


@wrong("top_k_filter", "mistakes argsort's indices for ranks", "filter-keeps-wrong-tokens")
def topk_argsort_as_rank(logits, k):
    return logits.masked_fill(logits.argsort(-1, descending=True) >= k, -math.inf)


@wrong(
    "top_k_filter",
    "fills with 0, and fails when k exceeds V",
    "filter-fill-value top-k-exceeds-vocabulary",
)
def topk_zeros_unclamped(logits, k):
    values, places = logits.topk(k)
    return torch.zeros_like(logits).scatter(-1, places, values)


@right("top_k_filter", "ranks by a double argsort")
def topk_double_argsort(logits, k):
    return torch.where(logits.argsort(-1, descending=True).argsort(-1) < k, logits, -math.inf)


@right("top_k_filter", "scatters -inf onto the V - k smallest")
def topk_scatters_losers(logits, k):
    losers = logits.topk(max(logits.size(-1) - k, 0), largest=False).indices
    return logits.clone().scatter_(-1, losers, -math.inf)


@wrong(
    "top_p_filter",
    "drops the token that crosses p, unless it is the first",
    "top-p-drops-crossing-token",
)
def topp_loses_crossing_token(logits, p):
    ordered, order = logits.sort(dim=-1, descending=True)
    probs = ordered.softmax(-1)
    remove = probs.cumsum(-1) > p
    remove[..., 0] = False
    return logits.masked_fill(remove.scatter(-1, order, remove), -math.inf)


@wrong("top_p_filter", "unsorts with gather in place of scatter", "top-p-not-unsorted")
def topp_gathers_back(logits, p):
    ordered, order = logits.sort(dim=-1, descending=True)
    probs = ordered.softmax(-1)
    remove = probs.cumsum(-1) - probs >= p
    return logits.masked_fill(remove.gather(-1, order), -math.inf)


@wrong("top_p_filter", "returns the logits in sorted order", "top-p-not-unsorted")
def topp_stays_sorted(logits, p):
    ordered, _ = logits.sort(dim=-1, descending=True)
    probs = ordered.softmax(-1)
    remove = probs.cumsum(-1) - probs >= p
    return ordered.masked_fill(remove, -math.inf)


@wrong(
    "top_p_filter",
    "shifts the mask with roll, which wraps round and removes the best token",
    "filter-keeps-wrong-tokens",
)
def topp_rolled_mask(logits, p):
    ordered, order = logits.sort(dim=-1, descending=True)
    probs = ordered.softmax(-1)
    remove = (probs.cumsum(-1) > p).roll(1, -1)
    return logits.masked_fill(remove.scatter(-1, order, remove), -math.inf)


@wrong(
    "top_p_filter", "returns log-probabilities in place of the kept logits", "filter-changes-logits"
)
def topp_log_probabilities(logits, p):
    ordered, order = logits.sort(dim=-1, descending=True)
    probs = ordered.softmax(-1)
    remove = probs.cumsum(-1) - probs >= p
    return logits.log_softmax(-1).masked_fill(remove.scatter(-1, order, remove), -math.inf)


@wrong("top_p_filter", "sums raw logits, and scatters along axis 1", "top-p-on-logits wrong-axis")
def topp_sums_logits_axis_one(logits, p):
    ordered, order = logits.sort(dim=-1, descending=True)
    probs = ordered
    remove = probs.cumsum(-1) - probs >= p
    return logits.masked_fill(remove.scatter(1, order, remove), -math.inf)


@right("top_p_filter", "sorts upwards and removes a tail of 1 - p")
def topp_ascending_tail(logits, p):
    ordered, order = logits.sort(-1)
    tail = ordered.softmax(-1).cumsum(-1) <= 1 - p
    tail[..., -1] = False
    return logits.masked_fill(tail.scatter(-1, order, tail), -math.inf)


@right("top_p_filter", "loops over rows and tokens")
def topp_python_totals(logits, p):
    rows = logits.reshape(-1, logits.shape[-1])
    out = torch.full_like(rows, -math.inf)
    for r, row in enumerate(rows):
        probs, total = row.softmax(0).tolist(), 0.0
        for i in row.argsort(descending=True).tolist():
            out[r, i] = row[i]
            total += probs[i]
            if total >= p:
                break
    return out.reshape(logits.shape)


@wrong("next_token_probs", "applies temperature after the filters", "controls-order")
def probs_temperature_last_again(logits, temperature=1.0, top_k=None, top_p=None):
    z = logits
    if top_k is not None:
        z = z.masked_fill(z < z.topk(min(top_k, z.size(-1))).values[..., -1:], -math.inf)
    if top_p is not None:
        s, order = z.softmax(-1).sort(-1, descending=True)
        cut = s.cumsum(-1) - s >= top_p
        z = z.masked_fill(cut.scatter(-1, order, cut), -math.inf)
    return F.softmax(z / temperature, dim=-1)


@wrong("next_token_probs", "applies top-p before top-k", "controls-order")
def probs_nucleus_first(logits, temperature=1.0, top_k=None, top_p=None):
    z = logits / temperature
    if top_p is not None:
        s, order = z.softmax(-1).sort(-1, descending=True)
        cut = s.cumsum(-1) - s >= top_p
        z = z.masked_fill(cut.scatter(-1, order, cut), -math.inf)
    if top_k is not None:
        z = z.masked_fill(z < z.topk(min(top_k, z.size(-1))).values[..., -1:], -math.inf)
    return z.softmax(-1)


@wrong("next_token_probs", "skips top-p when top-k is given", "control-ignored")
def probs_elif_nucleus(logits, temperature=1.0, top_k=None, top_p=None):
    z = logits / temperature
    if top_k is not None:
        z = z.masked_fill(z < z.topk(min(top_k, z.size(-1))).values[..., -1:], -math.inf)
    elif top_p is not None:
        s, order = z.softmax(-1).sort(-1, descending=True)
        cut = s.cumsum(-1) - s >= top_p
        z = z.masked_fill(cut.scatter(-1, order, cut), -math.inf)
    return z.softmax(-1)


@wrong("next_token_probs", "/= changes the caller's logits", "input-changed")
def probs_divides_caller(logits, temperature=1.0, top_k=None, top_p=None):
    logits /= temperature
    z = logits
    if top_k is not None:
        z = z.masked_fill(z < z.topk(min(top_k, z.size(-1))).values[..., -1:], -math.inf)
    if top_p is not None:
        s, order = z.softmax(-1).sort(-1, descending=True)
        cut = s.cumsum(-1) - s >= top_p
        z = z.masked_fill(cut.scatter(-1, order, cut), -math.inf)
    return z.softmax(-1)


@wrong("next_token_probs", "ignores temperatures above 1", "argument-ignored")
def probs_only_cools(logits, temperature=1.0, top_k=None, top_p=None):
    z = logits / temperature if temperature < 1 else logits
    if top_k is not None:
        z = z.masked_fill(z < z.topk(min(top_k, z.size(-1))).values[..., -1:], -math.inf)
    if top_p is not None:
        s, order = z.softmax(-1).sort(-1, descending=True)
        cut = s.cumsum(-1) - s >= top_p
        z = z.masked_fill(cut.scatter(-1, order, cut), -math.inf)
    return z.softmax(-1)


@wrong(
    "next_token_probs",
    "multiplies by the temperature, and does not renormalise after filtering",
    "temperature-multiplied filtered-after-softmax",
)
def probs_times_tau_unnormalised(logits, temperature=1.0, top_k=None, top_p=None):
    z = logits * temperature
    probs = z.softmax(-1)
    if top_k is not None:
        z = z.masked_fill(z < z.topk(min(top_k, z.size(-1))).values[..., -1:], -math.inf)
    if top_p is not None:
        s, order = z.softmax(-1).sort(-1, descending=True)
        cut = s.cumsum(-1) - s >= top_p
        z = z.masked_fill(cut.scatter(-1, order, cut), -math.inf)
    return probs * z.isfinite()


@right("next_token_probs", "sorts once and works on probabilities, renormalising at each step")
def probs_one_sort(logits, temperature=1.0, top_k=None, top_p=None):
    s, order = (logits.double() / temperature).softmax(-1).sort(-1, descending=True)
    if top_k:
        s = s * (torch.arange(s.size(-1)) < top_k)
        s = s / s.sum(-1, keepdim=True)
    if top_p:
        s = s * (s.cumsum(-1) - s < top_p)
        s = s / s.sum(-1, keepdim=True)
    return torch.zeros_like(s).scatter(-1, order, s).to(logits.dtype)


@right("next_token_probs", "asserts, and divides a clone in place")
def probs_clone_in_place(logits, temperature=1.0, top_k=None, top_p=None):
    assert temperature > 0
    z = logits.clone()
    z /= temperature
    if top_k is not None:
        z = z.masked_fill(z < z.topk(min(top_k, z.size(-1))).values[..., -1:], -math.inf)
    if top_p is not None:
        s, order = z.softmax(-1).sort(-1, descending=True)
        cut = s.cumsum(-1) - s >= top_p
        z = z.masked_fill(cut.scatter(-1, order, cut), -math.inf)
    return z.log_softmax(-1).exp()


@wrong("generate_greedy", "looks for eos in the whole sequence, prompt included", "eos-in-prompt")
def last_greedy_eos_anywhere(model, ids, max_new_tokens, context_length, eos_id=None):
    for _ in range(max_new_tokens):
        ids = torch.cat([ids, model(ids[:, -context_length:])[:, -1:].argmax(-1)], 1)
        if eos_id in ids[0].tolist():
            break
    return ids


@wrong(
    "generate_greedy",
    "two mistakes: crops the result itself, and ignores an eos_id of 0",
    "appended-to-window zero-is-false",
)
def last_greedy_cropped_falsy(model, ids, max_new_tokens, context_length, eos_id=None):
    for _ in range(max_new_tokens):
        ids = ids[:, -context_length:]
        new = model(ids)[0, -1].argmax()
        ids = torch.hstack([ids, new.view(1, 1)])
        if eos_id and new == eos_id:
            break
    return ids


@wrong("generate_greedy", "feeds one token fewer than context_length", "window-wrong")
def last_greedy_short_window(model, ids, max_new_tokens, context_length, eos_id=None):
    out = ids[0].tolist()
    for _ in range(max_new_tokens):
        start = max(0, len(out) - context_length + 1)
        out.append(int(model(torch.tensor([out[start:]]))[0, -1].argmax()))
        if out[-1] == eos_id:
            break
    return torch.tensor([out])


@wrong("generate_greedy", "crops the prompt once, then lets the window grow", "window-not-cropped")
def last_greedy_crop_once(model, ids, max_new_tokens, context_length, eos_id=None):
    window = ids[:, -context_length:]
    for _ in range(max_new_tokens):
        new = model(window)[:, -1].argmax(-1, keepdim=True)
        window, ids = torch.cat((window, new), 1), torch.cat((ids, new), 1)
        if new.item() == eos_id:
            break
    return ids


@right("generate_greedy", "fills a preallocated buffer under inference_mode")
@torch.inference_mode()
def last_greedy_buffer(model, ids, max_new_tokens, context_length, eos_id=None):
    out = F.pad(ids, (0, max_new_tokens))
    for t in range(ids.shape[1], out.shape[1]):
        out[0, t] = model(out[:, max(0, t - context_length) : t])[0, -1].argmax()
        if out[0, t].item() == eos_id:
            return out[:, : t + 1]
    return out


@wrong(
    "top_k_filter",
    "one threshold for the whole batch: the lowest of all rows' top k",
    "top-k-threshold",
)
def last_top_k_shared(logits, k):
    floor = logits.topk(min(k, logits.size(-1))).values.min()
    return logits.masked_fill(logits < floor, -math.inf)


@wrong(
    "top_k_filter",
    "two mistakes: writes into the input, and fails when k exceeds V",
    "top-k-exceeds-vocabulary input-changed",
)
def last_top_k_in_place(logits, k):
    logits[logits < torch.topk(logits, k)[0][..., -1:]] = -float("inf")
    return logits


@right("top_k_filter", "ranks by a double argsort")
def last_top_k_ranks(logits, k):
    return logits.where(logits.argsort(-1, descending=True).argsort(-1) < k, -math.inf)


@wrong(
    "top_p_filter",
    "keeps the best token but drops a later one that crosses p",
    "top-p-drops-crossing-token",
)
def last_top_p_crossing(logits, p):
    values, order = logits.sort(-1, descending=True)
    remove = values.softmax(-1).cumsum(-1) > p
    remove[..., 0] = False
    return logits.masked_fill(remove.scatter(-1, order, remove), -math.inf)


@wrong(
    "top_p_filter",
    "undoes the sort by gathering with the order instead of its inverse",
    "top-p-not-unsorted",
)
def last_top_p_gather(logits, p):
    probs, order = logits.softmax(-1).sort(-1, descending=True)
    remove = probs.cumsum(-1) - probs >= p
    return logits.masked_fill(remove.gather(-1, order), -math.inf)


@wrong(
    "top_p_filter",
    "returns log-probabilities for kept tokens instead of their logits",
    "filter-changes-logits",
)
def last_top_p_log_probs(logits, p):
    probs, order = logits.softmax(-1).sort(-1, descending=True)
    kept = probs * (probs.cumsum(-1) - probs < p)
    return torch.zeros_like(kept).scatter(-1, order, kept).log()


@right("top_p_filter", "sorts ascending and removes the tail of mass 1 - p")
def last_top_p_ascending(logits, p):
    values, order = logits.sort(-1)
    tail = values.double().softmax(-1).cumsum(-1) <= 1 - p
    tail[..., -1] = False
    return values.masked_fill(tail, -math.inf).gather(-1, order.argsort(-1))


@wrong(
    "next_token_probs",
    "applies temperature after the filters, changing the top-p set",
    "controls-order",
)
def last_probs_late_temperature(logits, temperature=1.0, top_k=None, top_p=None):
    z = top_k_filter(logits, top_k) if top_k else logits
    z = top_p_filter(z, top_p) if top_p else z
    return F.softmax(z / temperature, dim=-1)


@wrong(
    "next_token_probs",
    "takes top-p from the unfiltered logits and intersects it with top-k",
    "controls-order",
)
def last_probs_intersection(logits, temperature=1.0, top_k=None, top_p=None):
    z = logits / temperature
    by_k = z if top_k is None else top_k_filter(z, top_k)
    by_p = z if top_p is None else top_p_filter(z, top_p)
    return torch.minimum(by_k, by_p).softmax(-1)


@right("next_token_probs", "works on log-probabilities and normalises with logsumexp")
def last_probs_log_space(logits, temperature=1.0, top_k=None, top_p=None):
    z = (logits / temperature).log_softmax(-1)
    for keep, setting in ((top_k_filter, top_k), (top_p_filter, top_p)):
        if setting is not None:
            z = keep(z, setting)
    return (z - z.logsumexp(-1, keepdim=True)).exp()


def _beams_in_lists(model, ids, new_tokens, width, score):
    beams = [(0.0, ids[0].tolist())]
    for _ in range(new_tokens):
        longer = []
        for total, text in beams:
            scores = score(model(torch.tensor([text]))[0, -1]).tolist()
            longer += [(total + each, [*text, token]) for token, each in enumerate(scores)]
        beams = sorted(longer, reverse=True)[:width]
    return torch.tensor([text for _, text in beams])


@right("beam_decode", "lists of log-probabilities, and one text at a time")
def beam_in_lists(model, ids, new_tokens, width):
    return _beams_in_lists(model, ids, new_tokens, width, lambda z: z.log_softmax(-1))


@right("beam_decode", "shortlists each text's best tokens first")
def beam_shortlists(model, ids, new_tokens, width):
    beams = [(1.0, ids)]
    for _ in range(new_tokens):
        found = []
        for chance, text in beams:
            top = softmax(model(text)[0, -1]).topk(width)
            for p, token in zip(top.values, top.indices, strict=True):
                found.append((chance * p.item(), torch.cat([text, token.view(1, 1)], 1)))
        beams = sorted(found, key=lambda beam: -beam[0])[:width]
    return torch.cat([text for _, text in beams])


@wrong("beam_decode", "adds up raw logits", "beam-adds-logits")
def beam_of_logits(model, ids, new_tokens, width):
    return _beams_in_lists(model, ids, new_tokens, width, lambda z: z)


@wrong("beam_decode", "adds up probabilities", "beam-adds-probabilities")
def beam_of_sums(model, ids, new_tokens, width):
    return _beams_in_lists(model, ids, new_tokens, width, softmax)


@wrong("beam_decode", "starts from a full beam of prompts", "beams-start-alike")
def beam_of_copies(model, ids, new_tokens, width):
    ids, totals = ids.expand(width, -1), torch.zeros(width, 1)
    for _ in range(new_tokens):
        table = totals + model(ids)[:, -1].log_softmax(-1)
        top = table.view(-1).topk(width)
        rows, tokens = torch.unravel_index(top.indices, table.shape)
        ids, totals = torch.cat([ids[rows], tokens[:, None]], 1), top.values[:, None]
    return ids


@wrong("top_k_filter", "takes argsort's result for the ranks", "filter-keeps-wrong-tokens")
def top_k_order_as_ranks(logits, k):
    ranks = torch.argsort(logits, dim=-1, descending=True)
    return torch.where(ranks < k, logits, -torch.inf)


@wrong("sample_next_token", "one fixed number stands for every row's draw", "same-draws")
def sample_with_one_number(logits, temperature=1.0, top_k=None, top_p=None):
    totals = next_token_probs(logits, temperature, top_k, top_p).cumsum(-1)
    return (totals > 0.8).int().argmax(-1, keepdim=True)
