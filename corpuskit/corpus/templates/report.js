const collator = new Intl.Collator("en", { numeric: true });

function sortByColumn(heading) {
  const body = heading.closest("table").tBodies[0];
  const direction = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");

  const parseNumber = (text) => parseFloat(text.replaceAll(",", ""));
  const compare = "numeric" in heading.dataset ? (a, b) => parseNumber(a) - parseNumber(b) : collator.compare;
  const rows = Array.from(body.rows, (row) => {
    const cell = row.cells[heading.cellIndex];
    return { row, value: cell.dataset.value ?? cell.textContent };
  });
  // Empty cells go last in either direction.
  rows.sort((a, b) => (a.value && b.value ? direction * compare(a.value, b.value) : !a.value - !b.value));
  body.replaceChildren(...rows.map(({ row }) => row));
}

for (const heading of document.querySelectorAll(".sortable th")) {
  heading.addEventListener("click", () => sortByColumn(heading));
}

for (const search of document.querySelectorAll("input[type=search]")) {
  search.addEventListener("input", () => {
    const query = search.value.normalize().toLowerCase();
    for (const row of search.closest("section").querySelectorAll("tbody tr")) {
      row.hidden = !row.textContent.toLowerCase().includes(query);
    }
  });
}
