// Helpers that find, operate and check parts of Plimsoll's pages.

import { join } from "node:path";
import { AxeBuilder } from "@axe-core/playwright";
import { type Locator, type Page, expect } from "@playwright/test";
import { OPERATOR_KEY } from "./fixtures.ts";
import { ROOT } from "./process.ts";

export const headline = (page: Page): Locator => page.getByRole("heading", { level: 1 });
export const notices = (page: Page): Locator => page.getByRole("complementary", { name: "Notices" });
export const panel = (page: Page, name: string): Locator => page.getByRole("region", { name, exact: true });

export const finding = (page: Page, kind: string): Locator => page.locator(`.findings > [data-kind=${kind}]`);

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
  /** Whether the cell's corner has the colour that marks a missing system job. */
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
      flagged: corner[0] > 200 && corner[2] < 60,
    });
  }
  await canvas.press("Escape");
  await canvas.blur();
  return cells;
}

const APPEARANCES = [
  { suffix: "phone", colorScheme: "light", width: 375 },
  { suffix: "dark", colorScheme: "dark", width: 1280 },
  { suffix: "light", colorScheme: "light", width: 1280 },
] as const;

/** Saves screenshots, and fails if axe-core finds a serious accessibility problem in either theme. */
export function auditPage(page: Page, name: string): Promise<void> {
  return saveScreenshots(page, name, async (appearance) => {
    if (appearance === "phone") return;
    const { violations } = await new AxeBuilder({ page }).setLegacyMode().analyze();
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    const descriptions = serious.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary ?? ""}`);
    expect(descriptions, `${name}, ${appearance}`).toEqual([]);
  });
}

/** Returns the text of each cell in a table's body, row by row. */
export function tableRows(table: Locator): Promise<string[][]> {
  const read = (all: HTMLTableRowElement[]) => all.map((row) => [...row.cells].map((cell) => cell.innerText.trim()));
  return table.locator("tbody tr").evaluateAll(read);
}

/** Saves phone, dark and light screenshots to `e2e/screenshots`. Fails if the page scrolls sideways in any of them. */
export async function saveScreenshots(
  page: Page,
  name: string,
  check?: (appearance: string) => Promise<void>,
): Promise<void> {
  for (const { suffix, colorScheme, width } of APPEARANCES) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 800 });
    await expect(page.locator("html")).toHaveAttribute("data-theme", colorScheme);
    const layoutState = () => {
      const drawn = [...document.querySelectorAll("canvas")].every((canvas) => canvas.width === canvas.clientWidth);
      return { drawn, fits: document.documentElement.scrollWidth <= window.innerWidth };
    };
    await expect.poll(() => page.evaluate(layoutState), `${name} at ${width} px`).toEqual({ drawn: true, fits: true });
    await page.screenshot({ path: join(ROOT, "e2e/screenshots", `${name}-${suffix}.png`), fullPage: true });
    await check?.(suffix);
  }
}
