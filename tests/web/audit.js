// What is wrong with the page as it is drawn: width, labels, contrast and the text of drawings.
() => {
  const faults = [];
  const root = document.documentElement;
  const name = (element) => element.outerHTML.slice(0, 120);
  const all = (selector) => [...document.querySelectorAll(selector)];
  all("details").forEach((fold) => (fold.open = true));

  if (root.scrollWidth > root.clientWidth) faults.push(`it scrolls sideways, to ${root.scrollWidth}`);
  if (all("h1").length !== 1) faults.push("it needs one h1");
  for (const control of all("input:not([type=hidden]), textarea, button, a")) {
    const label = control.getAttribute("aria-label") || control.labels?.length || control.textContent.trim();
    if (!label) faults.push(`no label: ${name(control)}`);
  }
  faults.push(...all("svg:not(svg svg, [aria-hidden], [aria-label])").map((svg) => `no text: ${name(svg)}`));

  const channels = (colour) => colour.match(/[\d.]+/g).map(Number);
  const luminance = (colour) => {
    const [r, g, b] = channels(colour).map((c) => (c / 255 <= 0.04045 ? c / 255 / 12.92 : ((c / 255 + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b;
  };
  const behind = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return channels(colour)[3] === 0 ? behind(element.parentElement) : colour;
  };
  for (const element of all("body *")) {
    if (![...element.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim())) continue;
    const style = getComputedStyle(element);
    const ink = element.tagName === "text" ? style.fill : style.color;
    const [dark, light] = [luminance(ink), luminance(behind(element))].sort((a, b) => a - b);
    if ((light + 0.05) / (dark + 0.05) < 4.5) faults.push(`low contrast: ${name(element)}`);
  }
  return faults;
}
