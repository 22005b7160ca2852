// Filters the full report. It only hides and shows what the page already holds.
const form = document.getElementById("filters");
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const casesOf = (rows) => new Set(rows.flatMap((row) => row.dataset.cases.split(" ")));
const fits = (wanted, value) => !wanted || wanted === value;
let chosenRow = null;

function filterChapter(chapter, { study, group, outcome, kind }) {
  const narrow = Boolean(group || outcome);
  const rows = all(".row[data-name]", chapter);
  for (const row of rows) row.hidden = !(fits(group, row.dataset.group) && fits(outcome, row.dataset.outcome));
  const shown = rows.filter((row) => !row.hidden);
  for (const section of all(".figures", chapter)) {
    section.hidden = narrow && !section.querySelector(".row[data-name]:not([hidden])");
    if (narrow && section.matches("details")) section.open = true;
  }
  const whole = !group && outcome === chapter.dataset.outcome;
  chapter.hidden = !fits(study, chapter.dataset.study) || (narrow && !shown.length && !whole);
  for (const part of all(".overall", chapter)) part.hidden = narrow;

  const chosen = chapter.contains(chosenRow);
  const wanted = chosen ? casesOf([chosenRow]) : narrow ? casesOf(shown) : null;
  const cases = all(".exhibit", chapter);
  for (const each of cases) each.hidden = !fits(kind, each.dataset.kind) || (wanted && !wanted.has(each.dataset.case));
  const note = chapter.querySelector(".narrowed");
  if (note) {
    const count = cases.filter((each) => !each.hidden).length;
    const reason = chosen ? `count towards ${chosenRow.dataset.name}` : "match the filters";
    note.hidden = !(wanted || kind);
    note.querySelector("span").textContent = `${count} of the ${cases.length} cases on this page ${reason}.`;
    note.querySelector("button").hidden = !chosen;
  }
  return chapter.hidden ? 0 : shown.length;
}

function filter() {
  const wanted = Object.fromEntries(new FormData(form));
  const chapters = all(".chapter[data-study]");
  const figures = chapters.reduce((count, chapter) => count + filterChapter(chapter, wanted), 0);
  for (const row of all(".study")) {
    const link = row.querySelector("a");
    row.hidden = link
      ? document.querySelector(link.hash).hidden
      : Boolean(wanted.group) || !fits(wanted.study, row.dataset.study) || !fits(wanted.outcome, row.dataset.outcome);
  }
  const filtered = Boolean(wanted.study || wanted.group || wanted.outcome);
  for (const part of all(".cards")) part.hidden = filtered;
  const runs = chapters.filter((chapter) => !chapter.hidden).length;
  const counted = runs ? `Showing ${runs} of ${chapters.length} runs. Figures: ${figures}.` : "Nothing matches.";
  form.querySelector("output").textContent = filtered ? counted : "";
}

form.addEventListener("change", () => {
  chosenRow = null;
  filter();
});
// The event comes before the fields are cleared.
form.addEventListener("reset", () => setTimeout(() => form.dispatchEvent(new Event("change"))));
document.addEventListener("click", ({ target }) => {
  if (target.matches("a.behind")) {
    chosenRow = target.closest(".row");
    form.elements.kind.value = "";
    filter();
  } else if (target.matches("button.back")) {
    const link = chosenRow.querySelector("a.behind");
    chosenRow = null;
    filter();
    link.focus();
  }
});
form.hidden = false;
filter();
