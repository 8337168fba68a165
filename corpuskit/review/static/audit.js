// The audit view: the next pair of the random sample, and the precision estimate.

import { callCorpus } from "./api.js";
import { createSides, formatCount, formatPlural, getElement } from "./elements.js";

const formatPercent = (fraction) => `${(100 * fraction).toFixed(1)}%`;

/** Return the pair that is shown for labeling, or null if all are labeled. */
export async function loadAudit(summary) {
  const { estimate, pair } = await callCorpus("audit");
  getElement("audit-question").hidden = !pair;
  if (pair) getElement("audit-pair").replaceChildren(...createSides(pair, summary.langs));
  const [low, high] = estimate?.interval ?? [0, 1];
  getElement("precision").textContent = estimate ? formatPercent(estimate.precision) : "–";
  getElement("audit-status").textContent = estimate
    ? `95% interval: ${formatPercent(low)} to ${formatPercent(high)}. ` +
      `${formatCount(estimate.correct)} of ${formatPlural(estimate.sample_size, "sampled pair")} labeled correct.`
    : "No labels yet.";
  getElement("interval").style.inset = `0 ${100 * (1 - high)}% 0 ${100 * low}%`;
  getElement("estimate").hidden = !estimate;
  getElement("estimate").style.left = `${100 * (estimate?.precision ?? 0)}%`;
  return pair;
}
