// Hides the rows that lack a word of the search. Without scripts the page is whole, and has no box.
const box = document.getElementById("search");
let parts;
box.hidden = false;
box.addEventListener("input", () => {
  parts ??= Array.from(document.querySelectorAll(".part"), (part) => ({
    part,
    rows: Array.from(part.children, (row) => ({ row, text: textOf(row) })),
  }));
  // A number belongs to the word before it, as in "site 3".
  const words = folded(box.value).match(/\S+(?: \d+(?!\S))?/g) ?? [];
  let total = 0;
  for (const { part, rows } of parts) {
    let count = 0;
    for (const { row, text } of rows) {
      const matches = words.every((word) => text.includes(word));
      if (row.hidden === matches) row.hidden = !matches;
      count += matches;
    }
    part.hidden = !count;
    part.style.containIntrinsicHeight = `${count * 3}em`;
    total += count;
  }
  document.getElementById("matches").textContent = words.length ? `${total} found` : "";
});

function textOf(row) {
  return folded(Array.from(row.children, (cell) => cell.textContent).slice(1).join(" "));
}

function folded(text) {
  return text.toLowerCase().replaceAll("_", " ");
}
