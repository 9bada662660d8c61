// Shortcuts and other comforts. Every page works without them.
const search = [...document.querySelectorAll("input[type=search]")].pop();
let afterG = false;

function step(by) {
  const links = [...document.querySelectorAll("main a.text")];
  const here = links.indexOf(document.activeElement);
  links[here < 0 ? 0 : here + by]?.focus();
}

document.querySelector(".side kbd")?.removeAttribute("hidden");

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, textarea, select")) return;
  const section = afterG && [...document.querySelectorAll("[data-key]")].find((link) => link.dataset.key === event.key);
  afterG = event.key === "g";
  if (section) section.click();
  else if (event.key === "j") step(1);
  else if (event.key === "k") step(-1);
  else if (event.key === "/" && search) {
    event.preventDefault();
    search.focus();
    search.select();
  }
});

// A reload or a copied address should not announce the last change again.
const address = new URL(location);
if (address.searchParams.has("done")) {
  ["done", "drawer"].forEach((name) => address.searchParams.delete(name));
  history.replaceState(null, "", address);
}

// Counting stale memories reads the code, so a page that only mentions them does not wait for it.
document.querySelectorAll("[data-count]").forEach(async (slot) => {
  const fallback = slot.textContent;
  slot.textContent = "…";
  const count = await fetch(slot.dataset.count).then((reply) => (reply.ok ? reply.text() : "")).catch(() => "");
  slot.textContent = count || fallback;
  slot.hidden = !slot.textContent;
  slot.closest(".tile")?.classList.toggle("waiting", Boolean(count) && count !== "0");
});
