// Lays each page out at each size, and writes what a reader would see as JSON. PAGES and SIZES come before this.
const all = (root, selector) => [...root.querySelectorAll(selector)];
const words = (element) => (element ? element.innerText.replace(/\s+/g, " ").trim() : "");
const verdicts = (root) => all(root, ".badge").map((badge) => badge.classList[1]);

// The page's own text that leaves the page, its cell or a box that hides it, and the smallest type.
function measureText(page, width) {
  const clipped = [];
  let smallest = Infinity;
  const walker = page.createTreeWalker(page.body, NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode()); ) {
    const parent = node.parentElement;
    const range = page.createRange();
    range.selectNodeContents(node);
    const box = range.getBoundingClientRect();
    const isForScreenReaders = parent.closest(".unseen") || parent.closest("thead")?.offsetWidth === 1;
    if (!node.data.trim() || !box.width || isForScreenReaders) continue;
    smallest = Math.min(smallest, parseFloat(page.defaultView.getComputedStyle(parent).fontSize));
    const cell = (parent.closest("td, th, .figure, .topic, .finding, .graph") ?? page.body).getBoundingClientRect();
    const slack = parent.closest("pre") ? 20 : 1; // spaces at the end of a line hang over
    if (box.left < cell.left - 1 || box.right > Math.min(cell.right, width) + slack) clipped.push(node.data);
  }
  return { clipped, smallest };
}

// A plot's text is inside an image, so the image that the browser chose is set inline to be measured.
function measurePlots(page) {
  const faults = [];
  let smallest = Infinity;
  for (const image of page.images) {
    const source = image.parentElement.querySelector("source");
    const isNarrow = source && page.defaultView.matchMedia(source.media).matches;
    const bytes = Uint8Array.from(atob((isNarrow ? source.srcset : image.src).split(",")[1]), (c) => c.charCodeAt(0));
    const drawing = new DOMParser().parseFromString(new TextDecoder().decode(bytes), "image/svg+xml").documentElement;
    const svg = document.body.appendChild(drawing);
    const frame = svg.getBoundingClientRect();
    const scale = image.getBoundingClientRect().width / svg.viewBox.baseVal.width;
    const texts = all(svg, "text").map((text) => [text, text.getBoundingClientRect()]);
    texts.forEach(([text, box], place) => {
      smallest = Math.min(smallest, parseFloat(getComputedStyle(text).fontSize) * scale);
      const isOutside = box.left < frame.left - 2 || box.right > frame.right + 2 || box.top < frame.top - 3 || box.bottom > frame.bottom + 3;
      if (isOutside || text.textContent.endsWith("…")) faults.push(`cut: ${text.textContent}`);
      for (const [other, own] of texts.slice(0, place)) {
        const across = Math.min(box.right, own.right) - Math.max(box.left, own.left);
        const down = Math.min(box.bottom, own.bottom) - Math.max(box.top, own.top);
        if (across > 4 && down > 4) faults.push(`overprinted: ${text.textContent} and ${other.textContent}`);
      }
    });
    svg.remove();
  }
  return { faults, smallest };
}

function read(page) {
  const summary = page.getElementById("summary");
  const copy = page.body.cloneNode(true);
  all(copy, "code, pre").forEach((element) => element.remove());
  return {
    title: page.title,
    answer: words(page.getElementById("answer")),
    headline: words(page.querySelector(".headline")),
    summary: words(summary),
    prose: copy.textContent.replace(/\s+/g, " "),
    spec: page.querySelector("pre").textContent,
    answerVerdict: verdicts(page.getElementById("answer"))[0],
    summaryVerdicts: verdicts(summary),
    verdicts: verdicts(page),
    panels: all(page, ".panel").map((panel) => ({ name: panel.ariaLabel, verdicts: verdicts(panel), text: words(panel) })),
    findings: all(page, "section:not(#summary) .finding").map((finding) => ({
      verdict: verdicts(finding)[0],
      text: words(finding),
      next: words(finding.querySelector(".next")),
      groups: all(finding, ".groups li").map(words),
    })),
    sections: Object.fromEntries(all(page, "section[id]").map((section) => [section.id, words(section)])),
    contents: all(page, "nav a").map((link) => link.hash.slice(1)),
    deadLinks: all(page, "a").filter((link) => !page.getElementById(link.hash.slice(1))).map(words),
    unlabelled: all(page, "img:not([alt]), table:not([aria-label]), th:not([scope])").length,
    brokenImages: [...page.images].filter((image) => !image.naturalWidth).length,
    images: page.images.length,
    scripts: page.scripts.length,
    date: page.querySelector("time").dateTime,
  };
}

async function measure(name, size) {
  const frame = document.body.appendChild(document.createElement("iframe"));
  Object.assign(frame, { width: SIZES[size], height: 900, src: `${name}.${size}.html` });
  await new Promise((loaded) => (frame.onload = loaded));
  const page = frame.contentDocument;
  page.documentElement.style.scrollbarWidth = "none";
  const bottom = (id) => page.getElementById(id)?.getBoundingClientRect().bottom ?? null;
  const found = { pictureBottom: bottom("picture"), answerBottom: bottom("answer"), height: page.body.scrollHeight };
  all(page, "details").forEach((details) => (details.open = true));
  Object.assign(found, { text: measureText(page, SIZES[size]), plots: measurePlots(page) });
  found.overflow = page.documentElement.scrollWidth - SIZES[size];
  if (size === "desktop") Object.assign(found, read(page));
  frame.remove();
  return found;
}

addEventListener("load", async () => {
  const found = {};
  for (const name of PAGES) {
    found[name] = {};
    for (const size in SIZES) found[name][size] = await measure(name, size);
  }
  document.getElementById("found").textContent = JSON.stringify(found);
});
