// The page's state, its commands and their keys.

import { callCorpus, postJson, session } from "./api.js";
import { loadAudit } from "./audit.js";
import { isEditing, openEditor, setEditing, showDetails } from "./details.js";
import { createElement, createPairRow, formatCount, formatPlural, getElement } from "./elements.js";
import { markSearchText, setOptions, showMessage } from "./elements.js";
import { bindThresholdControls, getThresholdQuery, loadThreshold, showThresholdEffect } from "./threshold.js";

const PAGE_SIZE = 50;
const VIEWS = ["all", "queue", "threshold", "audit"];
const HTTP_CONFLICT = 409;
const filters = getElement("filters");
const editor = getElement("editor");
const state = { view: "all", summary: null, query: null, page: null, index: 0, auditPair: null, isApplying: false };
const undoStack = []; // of `{ corpus, changes, pairId }`
let lastCommand = Promise.resolve();
let queuedCount = 0;
let failureCount = 0;
let isSearchQueued = false;
let isEditorQueued = false;

/**
 * Run commands one at a time, so that a key pressed during a request acts on the pair that is selected after it.
 * A failure cancels the commands behind it, which would act on another pair.
 */
function enqueue(command) {
  queuedCount += 1;
  document.body.ariaBusy = "true";
  const failuresBefore = failureCount;
  lastCommand = lastCommand
    .then(() => failureCount === failuresBefore && command())
    .catch((error) => {
      failureCount += 1;
      isSearchQueued = isEditorQueued = false;
      showMessage(error.message, true);
    })
    .finally(() => (document.body.ariaBusy = String(--queuedCount > 0)));
}

/** Like `enqueue(loadPage)`, but inputs that arrive during a request share the next one. */
function enqueueSearch() {
  if (isSearchQueued) return;
  isSearchQueued = true;
  enqueue(() => {
    isSearchQueued = false;
    return loadPage();
  });
}

const getSelectedPair = () => (state.view === "audit" ? undefined : state.page?.pairs[state.index]);

function buildQuery() {
  const { sort, min_score, max_score, ...fields } = Object.fromEntries(new FormData(filters));
  const parseScore = (value) => (value ? Number(value) : null);
  if (state.view === "threshold") return { view: state.view, ...getThresholdQuery() };
  const scores = { min_score: parseScore(min_score), max_score: parseScore(max_score) };
  return { view: state.view, ...fields, ...scores, sort: sort.replace("-", ""), descending: sort.startsWith("-") };
}

async function loadSummary() {
  const summary = (state.summary = await callCorpus("summary"));
  const { reason, split, sort } = filters.elements;
  const reasons = Object.entries(summary.reasons).filter(([name, [count]]) => count || name === reason.value);
  setOptions(reason, [["", "Any reason"], ...reasons.map(([name, [count]]) => [name, `${name} (${formatCount(count)})`])]);
  setOptions(split, [["", "Any split"], ...summary.splits.map((name) => [name, name])]);
  split.hidden = summary.splits.length < 2;
  const sortKeys = { document: "document", score: "score", reason: "reason" };
  [sortKeys.source, sortKeys.target] = summary.langs.map((language) => `${language} text`);
  const sortOptions = Object.entries(sortKeys).flatMap(([key, label]) => [
    [key, `By ${label} ↑`],
    [`-${key}`, `By ${label} ↓`],
  ]);
  setOptions(sort, sortOptions);
  getElement("documents").replaceChildren(...summary.documents.map((name) => new Option(name)));
  getElement("counts").textContent = `${formatCount(summary.kept)} of ${formatCount(summary.found)} kept`;
  renderHeaderButtons();
}

function renderHeaderButtons() {
  const { pending } = state.summary;
  const label = pending ? `Apply ${formatPlural(pending, "decision")}` : "All applied";
  Object.assign(getElement("apply"), {
    textContent: state.isApplying ? "Applying…" : label,
    disabled: state.isApplying || !pending,
  });
  getElement("undo").disabled = !undoStack.length;
}

/** Load the page at `offset`, and select the pair at `index`, which counts from the end if it is negative. */
async function loadPage(offset = 0, index = 0) {
  if (state.view === "audit") return;
  state.query = buildQuery();
  state.page = await callCorpus("page", { query: state.query, offset, limit: PAGE_SIZE });
  if (state.view === "threshold") showThresholdEffect(state.query, state.page, state.summary);
  renderPage();
  const { length } = state.page.pairs;
  await selectPair(index < 0 ? length + index : Math.min(index, length - 1), offset > 0 || index !== 0);
}

function renderPage() {
  const { pairs, offset, total } = state.page;
  const rows = pairs.map((pair, index) => {
    const row = createPairRow(pair, state.summary.langs, markSearchText(pair, state.query.text?.trim()));
    row.addEventListener("click", () => enqueue(() => selectPair(index)));
    return row;
  });
  getElement("pairs").replaceChildren(...(rows.length ? rows : [createElement("li", { className: "empty" }, "No pairs")]));
  const shownRange = `${formatCount(offset + 1)}–${formatCount(offset + pairs.length)}`;
  getElement("total").textContent = total ? `${shownRange} of ${formatPlural(total, "pair")}` : "";
  getElement("previous-page").disabled = offset === 0;
  getElement("next-page").disabled = offset + pairs.length >= total;
}

async function selectPair(index, scrolls = true) {
  state.index = index;
  setEditing(false);
  [...getElement("pairs").children].forEach((row, rowIndex) => (row.ariaCurrent = rowIndex === index ? "true" : null));
  if (scrolls) getElement("pairs").children[index]?.scrollIntoView({ block: "nearest" });
  try {
    await showDetails(getSelectedPair(), state.page.version, state.summary);
  } catch (error) {
    if (error.status !== HTTP_CONFLICT) throw error;
    await loadSummary();
    await loadPage(state.page.offset, index);
  }
}

async function moveSelection(step) {
  if (!getSelectedPair()) return;
  const index = state.index + step;
  if (index >= 0 && index < state.page.pairs.length) await selectPair(index);
  else if (!(await turnPage(step, step < 0 ? -1 : 0))) await selectPair(state.index);
}

/** Return whether there is such a page. */
async function turnPage(step, index = 0) {
  if (state.view === "audit") return false;
  const { offset, total, pairs } = state.page;
  if (step < 0 ? offset === 0 : offset + pairs.length >= total) return false;
  let nextOffset = Math.max(offset - PAGE_SIZE, 0);
  if (step > 0) {
    // Pairs that decisions have taken out of the result are still shown, but no longer count toward the offset.
    const removedCount = total - (await callCorpus("page", { query: state.query, limit: 1 })).total;
    nextOffset = offset + Math.max(pairs.length - Math.max(removedCount, 0), 0);
  }
  await loadPage(nextOffset, index);
  getElement("pairs").children[state.index]?.scrollIntoView({ block: "nearest" });
  return true;
}

/** Update the counts and the rows that are shown, which stay in place even if they no longer match the query. */
async function refreshView() {
  await loadSummary();
  if (state.view === "audit") {
    state.auditPair = await loadAudit(state.summary);
  } else if (state.page.version !== state.summary.version || !state.page.pairs.length) {
    await loadPage(state.page.offset, Math.max(state.index, 0));
  } else {
    const { version, pairs } = state.page;
    state.page.pairs = await callCorpus("pairs", { version, ids: pairs.map((pair) => pair.id) });
    renderPage();
  }
}

async function refreshSelection() {
  await refreshView();
  if (state.view !== "audit") await selectPair(state.index, false);
}

async function showView(view) {
  state.view = document.body.dataset.view = view;
  for (const button of document.querySelectorAll("nav button")) button.ariaPressed = button.dataset.view === view;
  await loadSummary();
  if (view === "threshold") await loadThreshold(state.summary);
  if (view === "audit") state.auditPair = await loadAudit(state.summary);
  await loadPage();
}

async function saveChanges(requestName, body) {
  const changes = await callCorpus(requestName, body);
  undoStack.push({ corpus: session.corpus, changes, pairId: getSelectedPair()?.id });
}

/** Record `value` for the selected pair or its document, or remove that decision if `value` is null. */
async function decidePair(value, isDocumentLevel = false) {
  const pair = getSelectedPair();
  if (!pair) return;
  // An edit already keeps the pair, and must not be lost.
  if (isDocumentLevel || value?.action !== "keep" || pair.action !== "edit") {
    const conditions = isDocumentLevel ? { document: pair.document } : pair.conditions;
    // A pair that is shown as undecided must not overwrite a decision from another window.
    const expected = !isDocumentLevel && (!pair.action || pair.is_document_level) ? [] : null;
    try {
      await saveChanges("decide", [{ conditions, values: value ? [value] : [], expected }]);
    } catch (error) {
      if (error.status === HTTP_CONFLICT) await refreshView();
      throw error;
    }
    await refreshView();
  }
  const { reason } = getSelectedPair() ?? {};
  if (isDocumentLevel) {
    showMessage(`${{ keep: "Kept", drop: "Dropped" }[value?.action] ?? "Reset"} the document ${pair.document}`);
  } else if (value && value.action !== "drop" && reason) {
    showMessage(`Saved, but the pair stays dropped as ${reason}, which a decision cannot override.`);
  }
  await (value && value.action !== "edit" && !isDocumentLevel ? moveSelection(1) : selectPair(state.index));
}

function editPair() {
  isEditorQueued = false;
  if (getSelectedPair()) openEditor(getSelectedPair());
}

/** The editor closes at once, so that the next key is a command. If saving fails, it reopens with the text. */
function submitEdit() {
  const { source, target } = Object.fromEntries(new FormData(editor));
  const { original, action } = getSelectedPair();
  const texts = {
    ...(source !== original[0] && { new_source: source }),
    ...(target !== original[1] && { new_target: target }),
  };
  const value = Object.keys(texts).length ? { action: "edit", ...texts } : null;
  setEditing(false);
  if (!value && action !== "edit") return;
  enqueue(() =>
    decidePair(value).catch((error) => {
      openEditor({ source, target });
      throw error;
    }),
  );
}

async function labelPair(correct) {
  if (state.view !== "audit" || !state.auditPair) return;
  const values = [{ action: "label", correct }];
  await saveChanges("decide", [{ conditions: state.auditPair.conditions, values, is_label: true }]);
  await refreshView();
}

async function undoDecision() {
  const step = undoStack.at(-1);
  if (!step) return;
  try {
    await postJson(`${step.corpus}/decide`, step.changes);
    undoStack.pop();
  } catch (error) {
    if (error.status === HTTP_CONFLICT) undoStack.pop();
    throw error;
  }
  showMessage(`Undid ${formatPlural(step.changes.length, "decision")}`);
  await refreshView();
  if (state.view === "audit") return;
  const index = state.page.pairs.findIndex((pair) => pair.id === step.pairId);
  await (index < 0 ? loadPage(state.page.offset) : selectPair(index));
}

async function recordThreshold() {
  await saveChanges("record-threshold", state.query);
  showMessage(`Recorded ${formatPlural(undoStack.at(-1).changes.length, "decision")}`);
  await loadSummary();
  await loadPage();
}

/** The request is not queued, so that reviewing can go on meanwhile. */
async function applyDecisions() {
  state.isApplying = true;
  renderHeaderButtons();
  const error = await postJson("apply").catch((caught) => caught);
  state.isApplying = false;
  renderHeaderButtons();
  enqueue(async () => {
    if (error) throw error;
    await refreshUnlessEditing();
    const { overruled } = state.summary;
    const remark = `, except for ${formatPlural(overruled, "duplicate or contaminated pair")}: see the status Overruled`;
    showMessage(`Decisions applied${overruled ? remark : ""}.`);
  });
}

function refreshUnlessEditing() {
  return isEditing() ? loadSummary() : refreshSelection();
}

async function showDocument() {
  const { document: name } = getSelectedPair();
  filters.reset();
  filters.elements.document.value = name;
  await showView("all");
}

// By the ID of the command's button, if it has one: its key and its function.
const COMMANDS = {
  keep: ["k", () => decidePair({ action: "keep" })],
  drop: ["d", () => decidePair({ action: "drop" })],
  reset: ["r", () => decidePair(null)],
  edit: ["e", editPair],
  "keep-document": ["shift+k", () => decidePair({ action: "keep" }, true)],
  "drop-document": ["shift+d", () => decidePair({ action: "drop" }, true)],
  "reset-document": ["shift+r", () => decidePair(null, true)],
  undo: ["u", undoDecision],
  "label-correct": ["y", () => labelPair(true)],
  "label-incorrect": ["n", () => labelPair(false)],
  "next-pair": ["arrowdown", () => moveSelection(1)],
  "previous-pair": ["arrowup", () => moveSelection(-1)],
  "next-page": ["arrowright", () => turnPage(1)],
  "previous-page": ["arrowleft", () => turnPage(-1)],
  "cancel-edit": [null, () => setEditing(false)],
  "record-threshold": [null, recordThreshold],
  "show-document": [null, showDocument],
  ...Object.fromEntries(VIEWS.map((view, index) => [`view-${view}`, [`${index + 1}`, () => showView(view)]])),
};

function handleKey(event) {
  if (event.isComposing || event.ctrlKey || event.metaKey || event.altKey) return;
  // On a keyboard layout without Latin letters, the key's position decides.
  const isOtherScript = /^[^\x00-\x7f]$/.test(event.key) && event.code.startsWith("Key");
  const key = (isOtherScript ? event.code.slice(3) : (event.key ?? "")).toLowerCase();
  if (isEditing()) {
    if (key === "escape") setEditing(false);
    if (key !== "enter" || !event.target.matches("textarea")) return;
    editor.requestSubmit();
  } else if (event.target.matches("input:not([type=range]), select") || (event.target.type === "range" && key.length > 1)) {
    if (key !== "escape" && (key !== "enter" || event.target.matches("select"))) return;
    event.target.blur();
  } else if (key === "/") {
    filters.elements.text.focus();
  } else {
    const binding = event.shiftKey && /^[a-z]/.test(key) ? `shift+${key}` : key;
    const command = Object.values(COMMANDS).find(([commandKey]) => commandKey === binding)?.[1];
    if (!command || isEditorQueued) return; // text that is typed before the editor opens is no command
    isEditorQueued = command === editPair && !event.repeat;
    // A held key must not decide pairs unseen, nor go on moving after it is released.
    if (!event.repeat || (key.startsWith("arrow") && !queuedCount)) enqueue(command);
  }
  event.preventDefault();
}

function bindControls() {
  for (const [id, [, command]] of Object.entries(COMMANDS)) {
    getElement(id)?.addEventListener("click", () => enqueue(command));
  }
  for (const button of document.querySelectorAll("nav button")) {
    button.addEventListener("click", () => enqueue(() => showView(button.dataset.view)));
  }
  document.addEventListener("keydown", handleKey);
  document.addEventListener("submit", (event) => event.preventDefault());
  editor.addEventListener("submit", submitEdit);
  filters.addEventListener("input", enqueueSearch);
  bindThresholdControls(() => enqueue(() => showView("threshold")), enqueueSearch);
  getElement("apply").addEventListener("click", () => enqueue(() => void applyDecisions()));
  getElement("corpus").addEventListener("change", ({ target }) => {
    target.blur();
    enqueue(() => {
      session.corpus = target.value;
      filters.reset();
      return showView(state.view);
    });
  });
  // Another tab, or `clean`, may have changed the corpus.
  document.addEventListener("visibilitychange", () => document.hidden || enqueue(refreshUnlessEditing));
}

addEventListener("hashchange", () => location.reload());
enqueue(async () => {
  const { name, corpora } = await postJson("dataset");
  getElement("name").textContent = name;
  document.title = `${name} · corpuskit review`;
  setOptions(getElement("corpus"), corpora.map((corpus) => [corpus, corpus]));
  getElement("corpus").disabled = corpora.length === 1;
  session.corpus = corpora[0];
  bindControls();
  await showView("all");
});
