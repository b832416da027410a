// A click on a heading sorts by its column, and another reverses the order. Blanks stay last.
document.addEventListener("click", (event) => {
  const heading = event.target.closest("th");
  if (!heading) return;
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";

  const words = new Intl.Collator("en", { numeric: true }).compare;
  const value = (text) => Number(text.replace("inf", "Infinity"));
  const compare = heading.classList.contains("number") ? (a, b) => value(a) - value(b) : words;
  const body = heading.closest("table").tBodies[0];
  const rows = [...body.rows].map((row) => {
    const cell = row.cells[heading.cellIndex];
    return { row, key: cell.dataset.order ?? cell.textContent };
  });
  rows.sort((a, b) => (a.key && b.key ? sign * compare(a.key, b.key) : !a.key - !b.key));
  body.append(...rows.map(({ row }) => row));
});
