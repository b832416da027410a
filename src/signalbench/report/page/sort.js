// A click on a heading sorts each group of rows by it, and another reverses them. Blanks stay last.
document.addEventListener("click", (event) => {
  const heading = event.target.closest("thead th");
  if (!heading) return;
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.children) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";

  const words = new Intl.Collator("en", { numeric: true }).compare;
  const value = (text) => Number(text.replace("inf", "Infinity"));
  const compare = heading.classList.contains("number") ? (a, b) => value(a) - value(b) : words;
  const column = [...heading.parentElement.children].indexOf(heading);
  for (const body of heading.closest("table").tBodies) {
    const rows = [...body.querySelectorAll("tr:not(.group)")].map((row) => {
      const entry = row.children[column];
      return { row, key: entry.dataset.order ?? entry.textContent };
    });
    rows.sort((a, b) => (a.key && b.key ? sign * compare(a.key, b.key) : !a.key - !b.key));
    body.append(...rows.map(({ row }) => row));
  }
});
