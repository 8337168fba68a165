// The threshold view's controls: a histogram, a slider, and the effect of the chosen value.

import { callCorpus } from "./api.js";
import { createElement, formatCount, formatPlural, getElement, setOptions } from "./elements.js";

const SCORE = "score";
const filterSelect = getElement("threshold-filter");
const slider = getElement("threshold-slider");
const valueInput = getElement("threshold-value");
let range = [0, 1];

export const getThresholdQuery = () => ({ filter: filterSelect.value, threshold: valueInput.valueAsNumber || 0 });

/** `onFilter` is called when another filter is chosen, and `onValue` when the threshold moves. */
export function bindThresholdControls(onFilter, onValue) {
  filterSelect.addEventListener("change", onFilter);
  slider.addEventListener("input", () => {
    valueInput.value = Number(slider.valueAsNumber.toPrecision(3));
    onValue();
  });
  valueInput.addEventListener("input", () => {
    slider.value = valueInput.value;
    onValue();
  });
}

export async function loadThreshold(summary) {
  setOptions(filterSelect, Object.keys(summary.thresholds).map((name) => [name, name]));
  const name = filterSelect.value;
  const view = await callCorpus("threshold", name);
  range = view.range;
  Object.assign(slider, { min: range[0], max: range[1], step: (range[1] - range[0]) / 200 || "any" });
  slider.value = valueInput.value = summary.thresholds[name];
  getElement("threshold-direction").textContent = name === SCORE ? "below" : "above";
  getElement("threshold-current").textContent = `now ${summary.thresholds[name]}`;
  getElement("threshold-note").textContent = view.has_kept_scores
    ? ""
    : "Only the pairs that this filter dropped have its score, so it can only be loosened, and a later filter may " +
      "still drop them. A corpus made with --keep-scores has every score.";
  // On a square-root scale, so that the few doubtful pairs stay visible beside the many sure ones.
  const maxCount = Math.max(1, ...view.histogram.map(([kept, dropped]) => kept + dropped));
  const bins = view.histogram.map(([kept, dropped]) => {
    const bin = createElement("span", { title: `${formatCount(kept)} kept, ${formatCount(dropped)} dropped` });
    for (const [className, count] of Object.entries({ dropped, kept })) {
      const bar = bin.appendChild(createElement("i", { className }));
      bar.style.height = `${count && (100 * Math.sqrt((kept + dropped) / maxCount) * count) / (kept + dropped)}%`;
    }
    return bin;
  });
  getElement("histogram").replaceChildren(...bins);
}

/** Show the effect of `query`, whose result is `page`. */
export function showThresholdEffect(query, page, summary) {
  const restoredCount = page.total - page.kept;
  const effects = [
    page.kept && `${formatPlural(page.kept, "kept pair")} would be dropped`,
    restoredCount && `${formatPlural(restoredCount, "dropped pair")} would be kept`,
  ];
  getElement("threshold-effect").textContent = effects.filter(Boolean).join("; ") || "No pair changes status";
  getElement("threshold-option").textContent =
    query.filter === SCORE ? `clean --min-score ${query.threshold}` : `clean --threshold ${query.filter}=${query.threshold}`;
  const maxCount = summary.max_threshold_decisions;
  Object.assign(getElement("record-threshold"), {
    disabled: !page.total || page.total > maxCount,
    title: `Keep or drop these pairs, up to ${formatCount(maxCount)}`,
  });
  const fraction = Math.min(Math.max((query.threshold - range[0]) / (range[1] - range[0] || 1), 0), 1);
  const [start, end] = query.filter === SCORE ? [0, 1 - fraction] : [fraction, 0];
  getElement("histogram").style.setProperty("--dropped-inset", `0 ${100 * end}% 0 ${100 * start}%`);
}
