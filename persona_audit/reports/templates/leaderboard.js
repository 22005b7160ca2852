// Sorts the leaderboard. A cell with nothing to sort by stays last, in either direction.
const table = document.getElementById("board");
const headings = [...table.tHead.rows[1].cells];
const rows = [...table.tBodies[0].rows];

function sortBy(heading) {
  const column = headings.indexOf(heading);
  const reversed = { ascending: "descending", descending: "ascending" }[heading.getAttribute("aria-sort")];
  const direction = reversed ?? heading.dataset.first ?? "ascending";
  for (const each of headings) each.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", direction);
  const compare = (a, b) => {
    const [x, y] = [a, b].map((row) => row.cells[column].dataset.sort);
    if (!x || !y) return !x - !y;
    const order = a.cells[column].matches("th") ? x.localeCompare(y, "en", { numeric: true }) : x - y;
    return direction === "ascending" ? order : -order;
  };
  table.tBodies[0].append(...[...rows].sort(compare));
}

for (const heading of headings) heading.querySelector("button").addEventListener("click", () => sortBy(heading));
