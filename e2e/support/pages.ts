// Using the pages as a person would.

import { join } from "node:path";
import { AxeBuilder } from "@axe-core/playwright";
import { type Locator, type Page, expect } from "@playwright/test";
import { KEY } from "./fixtures.ts";
import { ROOT } from "./process.ts";

export const headline = (page: Page): Locator => page.getByRole("heading", { level: 1 });
export const notices = (page: Page): Locator => page.getByRole("complementary", { name: "Notices" });
export const panel = (page: Page, name: string): Locator => page.getByRole("region", { name, exact: true });

export const finding = (page: Page, kind: string): Locator => page.locator(`.findings > [data-kind=${kind}]`);

export async function signIn(page: Page, secret = KEY): Promise<void> {
  await page.getByRole("button", { name: "Sign in", exact: true }).first().click();
  await enter(page, secret);
}

/** With the form that is already on the page. */
export async function enter(page: Page, secret: string): Promise<void> {
  await offer(page, secret);
  await expect(page.getByRole("button", { name: "Sign out" })).toBeVisible();
}

export async function offer(page: Page, secret: string): Promise<void> {
  await page.getByLabel(/Nomad token|Operator key/).fill(secret);
  await page.keyboard.press("Enter");
}

export interface SeenCell {
  name: string;
  tooltip: string;
  /** The lightness of its fill, from 0 to 255. */
  lightness: number;
  /** Its corner has the colour that marks a missing system job. */
  flagged: boolean;
}

/** Walks a heatmap with the arrow keys, and reads each cell's tooltip and its pixels on the canvas. */
export async function readHeatmap(within: Locator): Promise<SeenCell[]> {
  const canvas = within.getByRole("application");
  await expect
    .poll(() => canvas.evaluate((element: HTMLCanvasElement) => element.width === element.clientWidth))
    .toBe(true);
  const count = Number(/\d+/.exec((await canvas.getAttribute("aria-label")) ?? "")?.[0]);
  const cells: SeenCell[] = [];
  await within.page().mouse.move(0, 0);
  while (cells.length < count) {
    const before = cells.at(-1)?.tooltip;
    await canvas.press("ArrowRight");
    const tooltip = within.getByRole("tooltip");
    await expect.poll(() => tooltip.innerText()).not.toBe(before);
    const [fill, corner] = await within.locator(".cursor").evaluate((cursor: HTMLElement) => {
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

const LOOKS = [
  { suffix: "phone", colorScheme: "light", width: 375 },
  { suffix: "dark", colorScheme: "dark", width: 1280 },
  { suffix: "light", colorScheme: "light", width: 1280 },
] as const;

/** The same, and axe-core must find no serious fault in either theme. */
export function audit(page: Page, name: string): Promise<void> {
  return screenshots(page, name, async (look) => {
    if (look === "phone") return;
    const { violations } = await new AxeBuilder({ page }).setLegacyMode().analyze();
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    const told = serious.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary ?? ""}`);
    expect(told, `${name}, ${look}`).toEqual([]);
  });
}

/** The text of each cell of a table's body. */
export function rows(table: Locator): Promise<string[][]> {
  const read = (all: HTMLTableRowElement[]) => all.map((row) => [...row.cells].map((cell) => cell.innerText.trim()));
  return table.locator("tbody tr").evaluateAll(read);
}

/** Saves the page to `e2e/screenshots` at phone width, dark and light. It must not scroll sideways in any. */
export async function screenshots(page: Page, name: string, check?: (look: string) => Promise<void>): Promise<void> {
  for (const { suffix, colorScheme, width } of LOOKS) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 800 });
    await expect(page.locator("html")).toHaveAttribute("data-theme", colorScheme);
    const settled = () => {
      const drawn = [...document.querySelectorAll("canvas")].every((canvas) => canvas.width === canvas.clientWidth);
      return { drawn, fits: document.documentElement.scrollWidth <= window.innerWidth };
    };
    await expect.poll(() => page.evaluate(settled), `${name} at ${width} px`).toEqual({ drawn: true, fits: true });
    await page.screenshot({ path: join(ROOT, "e2e/screenshots", `${name}-${suffix}.png`), fullPage: true });
    await check?.(suffix);
  }
}
