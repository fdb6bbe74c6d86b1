// A click on a header sorts one way, a second the other way, and a third restores the ranking's own order.
for (const table of document.querySelectorAll("table")) {
  const body = table.tBodies[0];
  const ranked = [...body.rows];
  const headers = [...table.tHead.rows[0].cells];
  const words = new Intl.Collator(undefined, { numeric: true });

  headers.forEach((header, column) => header.addEventListener("click", () => {
    const numeric = header.classList.contains("number");
    const cycle = numeric && header.textContent !== "Rank" ? ["descending", "ascending"] : ["ascending", "descending"];
    const order = cycle[cycle.indexOf(header.getAttribute("aria-sort")) + 1];
    const value = (row) => row.cells[column].dataset.value ?? row.cells[column].textContent;
    const compare = (one, other) => {
      const [a, b] = [value(one), value(other)];
      if (a === "" || b === "") return (a === "") - (b === ""); // undefined figures stay last
      return (order === "ascending" ? 1 : -1) * (numeric ? a - b : words.compare(a, b));
    };
    headers.forEach((each) => each.removeAttribute("aria-sort"));
    if (order) header.setAttribute("aria-sort", order);
    body.append(...(order ? [...ranked].sort(compare) : ranked));
  }));
}
