// Helpers that find, operate and check parts of Plimsoll's pages.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { AxeBuilder } from "@axe-core/playwright";
import { type Locator, type Page, expect } from "@playwright/test";
import { OPERATOR_KEY } from "./fixtures.ts";
import { ROOT } from "./process.ts";

export const headline = (page: Page): Locator => page.getByRole("heading", { level: 1 });
export const notices = (page: Page): Locator => page.getByRole("complementary", { name: "Notices" });
export const panel = (page: Page, name: string): Locator => page.getByRole("region", { name, exact: true });

export const finding = (page: Page, kind: string): Locator => page.locator(`.findings > [data-kind=${kind}]`);

/** Opens the first finding of a kind, which shows its evidence and its remedy. */
export async function openFinding(page: Page, kind: string): Promise<Locator> {
  const first = finding(page, kind).first();
  await first.getByRole("heading", { level: 3 }).click();
  await expect(first.getByRole("heading", { name: "Remedy" })).toBeVisible();
  return first;
}

/** The moves of a preview. Each has a row, and a row with its details that may be folded. */
export const plannedMoves = (page: Page): Locator => panel(page, "Moves").locator(".move-table > tbody");

export async function signIn(page: Page, secret = OPERATOR_KEY): Promise<void> {
  await page.getByRole("button", { name: "Sign in", exact: true }).first().click();
  await completeSignIn(page, secret);
}

/** Signs in with the form that is already open. */
export async function completeSignIn(page: Page, secret: string): Promise<void> {
  await submitSecret(page, secret);
  await expect(page.getByRole("button", { name: "Sign out" })).toBeVisible();
}

export async function submitSecret(page: Page, secret: string): Promise<void> {
  await page.getByLabel(/Nomad token|Operator key/).fill(secret);
  await page.keyboard.press("Enter");
}

export interface HeatmapCell {
  name: string;
  tooltip: string;
  /** The lightness of its fill, from 0 to 255. */
  lightness: number;
  /** Whether the cell's corner has the mark of a missing system job, as the light theme draws it. */
  flagged: boolean;
}

/** Walks a heatmap with the arrow keys, and reads each cell's tooltip and its pixels on the canvas. */
export async function readHeatmap(container: Locator): Promise<HeatmapCell[]> {
  const canvas = container.getByRole("application");
  await expect
    .poll(() => canvas.evaluate((element: HTMLCanvasElement) => element.width === element.clientWidth))
    .toBe(true);
  const count = Number(/\d+/.exec((await canvas.getAttribute("aria-label")) ?? "")?.[0]);
  const cells: HeatmapCell[] = [];
  await container.page().mouse.move(0, 0);
  while (cells.length < count) {
    const before = cells.at(-1)?.tooltip;
    await canvas.press("ArrowRight");
    const tooltip = container.getByRole("tooltip");
    await expect.poll(() => tooltip.innerText()).not.toBe(before);
    const [fill, corner] = await container.locator(".cursor").evaluate((cursor: HTMLElement) => {
      const context = cursor.closest(".heatmap")?.querySelector("canvas")?.getContext("2d");
      const pixel = (x: number, y: number) => [...(context?.getImageData(x, y, 1, 1).data ?? [])];
      return [
        pixel(cursor.offsetLeft + 1, cursor.offsetTop + 1),
        pixel(cursor.offsetLeft + cursor.offsetWidth - 2, cursor.offsetTop + 1),
      ];
    });
    const text = await tooltip.innerText();
    const name = await tooltip.getByRole("heading").evaluate((heading) => heading.firstChild?.textContent ?? "");
    cells.push({
      name,
      tooltip: text,
      lightness: (fill[0] + fill[1] + fill[2]) / 3,
      flagged: corner.slice(0, 3).every((channel) => channel < 50),
    });
  }
  await canvas.press("Escape");
  await canvas.blur();
  return cells;
}

/** Finds a node's cell with the keyboard, and returns its centre, relative to the canvas. */
export async function cellPosition(container: Locator, node: string): Promise<{ x: number; y: number }> {
  const canvas = container.getByRole("application");
  await expect(async () => {
    await canvas.press("ArrowRight");
    expect(await container.getByRole("tooltip").innerText()).toMatch(new RegExp(`^${node}\\b`));
  }).toPass({ intervals: [0], timeout: 60_000 });
  const centre = await container.locator(".cursor").evaluate((cursor: HTMLElement) => ({
    x: cursor.offsetLeft + cursor.offsetWidth / 2,
    y: cursor.offsetTop + cursor.offsetHeight / 2,
  }));
  await canvas.blur();
  return centre;
}

/** Clicks a link, and returns the text of the file that it downloads. */
export async function download(link: Locator): Promise<string> {
  const [file] = await Promise.all([link.page().waitForEvent("download"), link.click()]);
  return readFileSync(await file.path(), "utf8");
}

const APPEARANCES = [
  { suffix: "phone", colorScheme: "light", width: 375 },
  { suffix: "dark", colorScheme: "dark", width: 1280 },
  { suffix: "light", colorScheme: "light", width: 1280 },
] as const;

/** Saves screenshots, and fails if axe-core finds any accessibility problem in either theme. */
export function auditPage(page: Page, name: string): Promise<void> {
  return saveScreenshots(page, name, async (appearance) => {
    if (appearance === "phone") return;
    const { violations } = await new AxeBuilder({ page }).setLegacyMode().analyze();
    const descriptions = violations.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary ?? ""}`);
    expect(descriptions, `${name}, ${appearance}`).toEqual([]);
  });
}

/** Returns the text of each cell in a table's body, row by row. */
export function tableRows(table: Locator): Promise<string[][]> {
  const read = (all: HTMLTableRowElement[]) => all.map((row) => [...row.cells].map((cell) => cell.innerText.trim()));
  return table.locator("tbody tr").evaluateAll(read);
}

/** Runs in the page. Returns the words that start on one line and end on another. Code and long names may do so. */
function brokenWords(): string[] {
  const broken: string[] = [];
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const range = document.createRange();
  while (texts.nextNode()) {
    const element = texts.currentNode.parentElement;
    if (!element?.checkVisibility() || element.closest("code, pre")) continue;
    for (const { 0: word, index } of (texts.currentNode.textContent ?? "").matchAll(/\b[A-Za-z]{2,16}\b/g)) {
      range.setStart(texts.currentNode, index);
      range.setEnd(texts.currentNode, index + word.length);
      const pieces = [...range.getClientRects()].filter(({ width }) => width > 0);
      if (new Set(pieces.map(({ top }) => top)).size > 1) broken.push(word);
    }
  }
  return broken;
}

/**
 * Saves phone, dark and light screenshots to `e2e/screenshots`. Fails if the page scrolls sideways in any of them, or
 * breaks a word in the middle.
 */
export async function saveScreenshots(
  page: Page,
  name: string,
  check?: (appearance: string) => Promise<void>,
): Promise<void> {
  for (const { suffix, colorScheme, width } of APPEARANCES) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 800 });
    // The manual has an empty theme, which leaves the choice to the style sheet.
    const theme = new URL(page.url()).pathname.startsWith("/help/") ? "" : colorScheme;
    await expect(page.locator("html")).toHaveAttribute("data-theme", theme);
    const layoutState = () => {
      const drawn = [...document.querySelectorAll("canvas")].every((canvas) => canvas.width === canvas.clientWidth);
      return { drawn, fits: document.documentElement.scrollWidth <= window.innerWidth };
    };
    await expect.poll(() => page.evaluate(layoutState), `${name} at ${width} px`).toEqual({ drawn: true, fits: true });
    await page.screenshot({ path: join(ROOT, "e2e/screenshots", `${name}-${suffix}.png`), fullPage: true });
    expect(await page.evaluate(brokenWords), `${name} at ${width} px`).toEqual([]);
    await check?.(suffix);
  }
}
