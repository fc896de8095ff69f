// Fits each signed page to one sheet. Whatever leaves a sheet is printed in full in the #continued section.
const SHEET_HEIGHT = 950; // The printable height of Letter paper in px. A4 is taller.
const MIN_CHART_HEIGHT = 150;
const MIN_TEXT_LENGTH = 240;
const continued = document.getElementById("continued");

const getHeight = (element) => element.getBoundingClientRect().height;
const findTallest = (elements) => elements.toSorted((a, b) => getHeight(b) - getHeight(a))[0];

function shrinkCharts(sheet) {
  const boxes = [...sheet.querySelectorAll("[data-overflow] .chart")].filter((box) => box.clientHeight > MIN_CHART_HEIGHT);
  for (const box of boxes) box.style.height = `${box.clientHeight - 10}px`;
  return boxes.length > 0;
}

// Adds `content` to the appendix, and adds the title of `block` to the notice on page 1.
function continueInAppendix(block, content) {
  const notice = document.getElementById("continued-notice");
  const titles = notice.querySelector("span");
  titles.append(titles.hasChildNodes() ? "; " : "", block.dataset.title);
  continued.firstElementChild.after(content);
  notice.hidden = continued.hidden = false;
}

function moveBlock(sheet) {
  const block = sheet.querySelector('[data-overflow="move"]');
  if (!block) return false;
  continueInAppendix(block, block);
  sheet.style.zoom = 1;
  return true;
}

// Returns the texts of `block` that can be shortened, and the last item if it can be removed.
function findRemovable(block) {
  const texts = [...block.querySelectorAll("td, li")].filter((text) => text.textContent.length > MIN_TEXT_LENGTH);
  const items = block.dataset.overflow === "items" ? [...block.querySelectorAll("tbody tr, li")] : [];
  return { texts, lastItem: items.slice(1).at(-1) };
}

function shortenTallestBlock(sheet, selector) {
  const blocks = [...sheet.querySelectorAll(selector)].filter((block) => {
    const { texts, lastItem } = findRemovable(block);
    return texts.length > 0 || lastItem;
  });
  if (blocks.length === 0) return false;
  const block = findTallest(blocks);
  const marker = block.querySelector(".continued-marker");
  if (marker.hidden) continueInAppendix(block, block.cloneNode(true));
  marker.hidden = false;
  const { texts, lastItem } = findRemovable(block);
  const text = findTallest(texts);
  if (text) {
    // Cut at a space, so that no number is left incomplete.
    const start = text.textContent.slice(0, 0.9 * text.textContent.length);
    text.textContent = `${start.replace(/\s+\S{0,30}$/, "")} …`;
  } else lastItem.remove();
  return true;
}

function zoomOut(sheet, minZoom) {
  const zoom = (sheet.style.zoom || 1) - 0.02;
  if (zoom >= minZoom) sheet.style.zoom = zoom;
  return zoom >= minZoom;
}

// Each step reduces the height a little, and returns whether it could. Loosened limits are the last to be shortened.
const REDUCTION_STEPS = [
  shrinkCharts,
  (sheet) => zoomOut(sheet, 0.89),
  moveBlock,
  (sheet) => zoomOut(sheet, 0.93),
  (sheet) => shortenTallestBlock(sheet, "[data-overflow]:not(:has(.pbo-warning))"),
  (sheet) => zoomOut(sheet, 0.85),
  (sheet) => shortenTallestBlock(sheet, "[data-overflow]"),
  (sheet) => zoomOut(sheet, 0.6),
];

// Page 2 goes first, because it can add to the notice on page 1.
for (const sheet of [...document.querySelectorAll(".sheet")].reverse()) {
  for (const reduceHeight of REDUCTION_STEPS) {
    while (getHeight(sheet) > SHEET_HEIGHT && reduceHeight(sheet));
  }
}
for (const box of document.querySelectorAll(".chart")) {
  const figure = JSON.parse(box.firstElementChild.textContent);
  Object.assign(figure.layout, { width: box.clientWidth, height: box.clientHeight });
  Plotly.newPlot(box, figure);
}
