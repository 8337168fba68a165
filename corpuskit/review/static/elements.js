// DOM construction. Corpus text enters the page only as text nodes; the content security policy forbids HTML strings.

const MESSAGE_DURATION_MS = 4000;
const RIGHT_TO_LEFT_LETTERS = /[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}\p{sc=Adlam}]/gu;
const DECISION_LABELS = { keep: "you kept", drop: "you dropped", edit: "you edited" };
let messageTimer;

export const getElement = (id) => document.getElementById(id);
export const formatCount = (count) => count.toLocaleString("en");
export const formatPlural = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

export function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child !== null && child !== false));
  return element;
}

/** Replace the options of `select` with `[value, label]` entries, and keep its value if that remains. */
export function setOptions(select, entries) {
  const value = select.value;
  select.replaceChildren(...entries.map(([optionValue, label]) => new Option(label, optionValue)));
  if (entries.some(([optionValue]) => optionValue === value)) select.value = value;
}

/** Show `text` in the status line. An error stays until the next message or a click. */
export function showMessage(text, isError = false) {
  const message = getElement("message");
  Object.assign(message, { textContent: text, hidden: false, className: isError ? "error" : "" });
  message.onclick = () => (message.hidden = true);
  clearTimeout(messageTimer);
  if (!isError) messageTimer = setTimeout(message.onclick, MESSAGE_DURATION_MS);
}

/** `dir="auto"` goes by the first letter, which misplaces an Arabic sentence that starts with a Latin name. */
export function detectDirection(text) {
  const count = (pattern) => text.match(pattern)?.length ?? 0;
  return 3 * count(RIGHT_TO_LEFT_LETTERS) > count(/\p{L}/gu) ? "rtl" : "ltr";
}

/** Return an element for each side of `pair`. `segments` has each side's `[text, isMarked]` parts. */
export function createSides(pair, langs, segments) {
  return [pair.source, pair.target].map((text, side) => {
    const parts = segments?.[side].map(([part, isMarked]) => (isMarked ? createElement("mark", {}, part) : part));
    const properties = { className: "side", lang: langs[side].replace("_", "-"), dir: detectDirection(text) };
    return createElement("p", properties, ...(parts ?? [text]));
  });
}

/** Return the segments of both sides with each occurrence of `searchText` marked. */
export function markSearchText(pair, searchText) {
  if (!searchText) return undefined;
  const pattern = new RegExp(`(${searchText.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "iu");
  return [pair.source, pair.target].map((text) => text.split(pattern).map((part, index) => [part, index % 2 === 1]));
}

export function createBadges(pair) {
  const createBadge = (className, text) => createElement("span", { className: `badge ${className}` }, text);
  const keptLabel = pair.split && pair.split !== "train" ? `kept · ${pair.split}` : "kept";
  const scope = pair.is_document_level ? " the document" : "";
  return [
    pair.reason !== "decision" || !pair.action ? createBadge(getSideName(pair), pair.reason ?? keptLabel) : null,
    pair.action && createBadge(`decided ${getSideName(pair)}`, DECISION_LABELS[pair.action] + scope),
    pair.is_pending && createBadge("pending", "not applied"),
  ].filter(Boolean);
}

export function createPairRow(pair, langs, segments) {
  const score = createElement("span", { className: "score", title: "Score" }, pair.score?.toFixed(2) ?? "");
  const origin = createElement("span", { className: "origin" }, createElement("bdi", {}, pair.document ?? ""));
  const metadata = createElement("div", { className: "metadata" }, ...createBadges(pair), origin, formatLocation(pair));
  return createElement("li", { className: getSideName(pair) }, score, ...createSides(pair, langs, segments), metadata);
}

function getSideName(pair) {
  return pair.reason === null ? "kept" : "dropped";
}

function formatLocation(pair) {
  const time = pair.start_ms === null ? "" : ` · ${new Date(Math.max(pair.start_ms, 0)).toISOString().slice(11, 19)}`;
  return createElement("span", {}, `#${pair.position}${time}`);
}
