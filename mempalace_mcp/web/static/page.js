// Shortcuts and other comforts. Every page works without them.
const search = [...document.querySelectorAll("input[type=search]")].pop();
let afterG = false;

function step(by) {
  const links = [...document.querySelectorAll("main a.text, main a.step")];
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
  ["done", "drawer", "at", "place", "item", "was", "about"].forEach((name) => address.searchParams.delete(name));
  history.replaceState(null, "", address);
}

// Counting stale memories reads the code, so a page that only mentions them does not wait for it.
document.querySelectorAll("[data-count]").forEach(async (slot) => {
  const fallback = slot.textContent;
  slot.textContent = "…";
  const count = await fetch(slot.dataset.count).then((reply) => (reply.ok ? reply.text() : "")).catch(() => "");
  slot.textContent = count || fallback;
  slot.hidden = !slot.textContent;
  if (/^(0|n\/a)$/.test(count)) slot.closest("li")?.remove();
});

// A form sent to a server that has stopped would take its text with it. So the tab asks first, and stays as it is.
const stopped = Object.assign(document.createElement("p"), { className: "notice bad", role: "alert" });

async function isServed(near) {
  const status = await fetch("/alive").then((reply) => reply.status, () => 0);
  if (status === 204) {
    stopped.remove();
    return true;
  }
  const advice = status
    ? "mempalace ui was restarted. Open the address that it printed in another tab"
    : `mempalace ui has stopped. Run “mempalace ui --port ${location.port || 80}”, open the address that it prints in another tab`;
  const kept = near?.querySelector("textarea, label input") ? " What you typed is still here, and is not saved yet." : "";
  stopped.textContent = `${advice}, and then carry on in this one.${kept}`;
  // Beside a button there is no room, so the notice goes below the row that holds the button.
  const row = near?.closest(".line, .told, .heading, .actions, .rival");
  if (row) row.append(stopped);
  else if (near) near.before(stopped);
  else if (!stopped.isConnected) document.querySelector("main").prepend(stopped);
  return false;
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  event.preventDefault();
  // `submit` sends no button, so the one that was pressed goes along as a field.
  const { name, value } = event.submitter ?? {};
  form.querySelector("[data-pressed]")?.remove();
  if (name) form.appendChild(Object.assign(document.createElement("input"), { type: "hidden", name, value })).dataset.pressed = "";
  if (await isServed(form)) form.submit();
  else stopped.scrollIntoView({ block: "nearest" });
});
window.addEventListener("focus", () => isServed());
