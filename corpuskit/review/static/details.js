// The panel of the selected pair: its unmatched words, its neighbors, and the editor.

import { callCorpus } from "./api.js";
import { createBadges, createElement, createPairRow, createSides, detectDirection } from "./elements.js";
import { formatCount, formatPlural, getElement } from "./elements.js";

const LEXICON_POLL_INTERVAL_MS = 1000;
const editor = getElement("editor");
let shownPair = null;

export const isEditing = () => !editor.hidden;

/** Show `pair`, or hide the panel if it is undefined. Resolves when the neighbors are shown. */
export async function showDetails(pair, version, summary) {
  shownPair = pair;
  getElement("details").hidden = !pair;
  if (!pair) return;
  const reason = pair.reason ?? pair.undecided_reason;
  const description = summary.reasons[reason]?.[1] ?? "";
  const explanation = pair.reason === null && reason ? `Was dropped as ${reason}.` : description;
  getElement("details-status").replaceChildren(
    createElement("span", { className: "score" }, pair.score?.toFixed(2) ?? ""),
    ...createBadges(pair),
    createElement("span", { className: "muted" }, explanation),
  );
  getElement("details-sides").replaceChildren(...createSides(pair, summary.langs));
  getElement("details-note").replaceChildren();
  getElement("show-document").replaceChildren(createElement("bdi", {}, pair.document ?? ""));
  getElement("reset").disabled = !pair.action || pair.is_document_level;

  const [details] = await Promise.all([callCorpus("details", { version, ids: [pair.id] }), markWords(pair, summary)]);
  if (shownPair !== pair) return;
  const counts = `${formatCount(details.document_kept)} of ${formatPlural(details.document_pairs, "pair")} kept`;
  getElement("document-counts").textContent = counts;
  const rows = details.neighbors.map((neighbor) => {
    const row = createPairRow(neighbor, summary.langs);
    row.ariaCurrent = neighbor.id === pair.id ? "true" : null;
    row.title = neighbor.reason ?? "kept";
    return row;
  });
  getElement("neighbors").replaceChildren(...rows);
}

export function openEditor(pair) {
  setEditing(true);
  for (const side of ["source", "target"]) {
    Object.assign(editor.elements[side], { value: pair[side], dir: detectDirection(pair[side]) });
  }
  editor.elements.target.focus();
}

export function setEditing(isOpen) {
  if (!isOpen && editor.contains(document.activeElement)) document.activeElement.blur();
  editor.hidden = !isOpen;
  getElement("pair-actions").hidden = getElement("details-sides").hidden = isOpen;
}

async function markWords(pair, summary) {
  const segments = await callCorpus("words", [pair.source, pair.target]);
  if (shownPair !== pair) return;
  const note = getElement("details-note");
  if (segments === null) {
    note.textContent = "Training the lexicon that marks unmatched words…";
    setTimeout(() => shownPair === pair && markWords(pair, summary).catch(() => {}), LEXICON_POLL_INTERVAL_MS);
    return;
  }
  getElement("details-sides").replaceChildren(...createSides(pair, summary.langs, segments));
  const changedSides = pair.original.filter((text, side) => text !== [pair.source, pair.target][side]);
  const originals = changedSides.flatMap((text) => ["Before the edit: ", createElement("bdi", {}, text), " "]);
  const hasMarks = segments.flat().some(([, isMarked]) => isMarked);
  const legend = hasMarks ? [createElement("mark", {}, "Marked"), " words have no counterpart on the other side."] : [];
  note.replaceChildren(...(originals.length ? originals : legend));
}
