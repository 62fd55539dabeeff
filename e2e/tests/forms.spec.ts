// Tests that the pages' controls keep what the user has set or typed, and that exports agree with the page.

import type { Page } from "@playwright/test";
import { type Lab, expect, test } from "../support/fixtures.ts";
import { auditPage, download, headline, panel, plannedMoves } from "../support/pages.ts";

const serveDemo = async (lab: Lab): Promise<string> => (await lab.serve({}, "--demo")).url;
const scrolled = (page: Page): Promise<number> => page.evaluate(() => window.scrollY);
const waitForServer = (page: Page) => expect(page.locator("main")).not.toHaveAttribute("aria-busy", "true");

test("a table that a page shows can be exported, and the SVG has the page's theme", async ({ lab, page }) => {
  const url = await serveDemo(lab);
  const nodesByQuery = {
    "embed=1": 60,
    "filter=pool%3Dshop%20rack%3Dr1": 0,
    "filter=pool%3Dshop%20memory%3Elots": 0,
    "filter=pool%3Dshop%20-rack%3Dr1": 12,
    "job=absent": 60,
  };
  for (const [query, nodes] of Object.entries(nodesByQuery)) {
    await page.goto(`${url}/placement?table=1&${query}`);
    await expect(headline(page)).toBeVisible();
    if (nodes === 0) await expect(page.getByText("No node matches the filter.")).toBeVisible();
    else expect((await download(page.getByText("Export CSV"))).trim().split("\r\n"), query).toHaveLength(1 + nodes);
  }
  await page.goto(`${url}/placement?filter=-rack%3Dr1`);
  await expect(panel(page, "Placement")).toContainText("meta.rack");

  const background = async (colorScheme: "light" | "dark") => {
    await page.emulateMedia({ colorScheme });
    await expect(page.locator("html")).toHaveAttribute("data-theme", colorScheme);
    const svg = await fetch(url + ((await page.getByRole("link", { name: "SVG" }).getAttribute("href")) ?? ""));
    return /fill="(#\w+)"/.exec(await svg.text())?.[1];
  };
  expect([await background("light"), await background("dark")]).toEqual(["#FFFFFF", "#161D26"]);
});

test("the what-if's forms keep the focus, and an empty picker picks nothing", async ({ lab, page }) => {
  const url = await serveDemo(lab);
  await page.goto(`${url}/what-if`);
  const picker = page.getByRole("searchbox", { name: "Find a node" });
  await picker.press("Enter");
  await picker.fill("shop-03");
  await picker.press("Enter");
  await expect(headline(page)).toContainText("shop-03");
  await expect(page).toHaveURL(`${url}/what-if?drain=shop-03`);
  await expect(picker).toBeFocused();

  await page.getByRole("link", { name: "Add a job" }).click();
  const memory = page.getByLabel("Memory (MB)");
  await memory.fill("6000");
  await memory.press("Enter");
  await expect(headline(page)).toContainText("fit");
  await expect(memory).toBeFocused();
});

test("a plan keeps the focus and the scroll position, and a bad value leaves its form open", async ({ lab, page }) => {
  await page.goto(`${await serveDemo(lab)}/rebalance`);
  const exclude = plannedMoves(page)
    .nth(12)
    .getByRole("link", { name: /^Exclude / });
  const excluded = await exclude.getAttribute("aria-label");
  await exclude.focus();
  const before = await scrolled(page);
  await page.keyboard.press("Enter");
  await expect(page.getByRole("link", { name: excluded ?? "", exact: true })).toHaveCount(0);
  await expect(exclude).toBeFocused();
  await expect(exclude).toBeInViewport();
  expect(Math.abs((await scrolled(page)) - before)).toBeLessThan(before / 2);

  await page.getByText("Scope and limits").click();
  const limit = page.getByRole("combobox", { name: "Max moves" });
  await limit.fill("lots");
  await limit.press("Enter");
  await expect(page.locator(".lead")).toContainText("lots");
  await waitForServer(page);
  await expect(limit).toBeFocused();
  await expect(limit).toHaveValue("lots");
  await page.reload();
  await expect(limit).toBeVisible();
});

test("the choice to count all nodes is kept between the coverage pages", async ({ lab, page }) => {
  const url = await serveDemo(lab);
  await page.goto(`${url}/coverage?scope=all`);
  await panel(page, "System jobs").getByRole("link", { name: "autoscaler" }).click();
  await expect(headline(page)).toHaveText("autoscaler 11/60 of all nodes");
  await page.getByRole("link", { name: "Coverage", exact: true }).click();
  await expect(page).toHaveURL(`${url}/coverage?scope=all`);
});

test("a theme reaches the other open tabs", async ({ lab, page, context }) => {
  const url = await serveDemo(lab);
  const other = await context.newPage();
  for (const tab of [page, other]) {
    await tab.goto(url);
    await expect(headline(tab)).toBeVisible();
  }
  await page.getByRole("button", { name: "Switch between light and dark" }).click();
  await expect(other.locator("html")).toHaveAttribute("data-theme", "dark");
});

test("each page links to its help, and each link in the help leads to a heading", async ({ lab, page }) => {
  const url = await serveDemo(lab);
  const links = new Set<string>();
  for (const path of "/ /placement /nodes/shop-12 /coverage /jobs /rebalance /rebalance/runs /what-if /scheduler".split(
    " ",
  )) {
    await page.goto(url + path);
    await expect(headline(page)).toBeVisible();
    links.add(url + ((await page.getByRole("link", { name: "Help for this page" }).getAttribute("href")) ?? ""));
  }
  expect(links.size).toBe(9);

  // The set grows while it is read.
  const documents = new Map<string, string>();
  for (const link of links) {
    const { pathname, hash } = new URL(link);
    if (!documents.has(pathname)) {
      const response = await fetch(url + pathname);
      expect(response.status, link).toBe(200);
      documents.set(pathname, await response.text());
    }
    const html = documents.get(pathname) ?? "";
    expect(html.includes(hash ? `id="${hash.slice(1)}"` : "<h1"), link).toBe(true);
    for (const [, href] of html.matchAll(/<a href="([^":]+)"/g)) {
      const target = new URL(href, link);
      if (target.pathname.startsWith("/help/")) links.add(target.href);
    }
  }
  await page.goto(`${url}/help`);
  await expect(page).toHaveURL(`${url}/help/tour`);
  await page.goto(`${url}/help/heatmap`);
  await auditPage(page, "help");
});

test("at every width, the account stays beside the logo, and no tab is cut off", async ({ lab, page }) => {
  await page.goto(await serveDemo(lab));
  await expect(headline(page)).toBeVisible();
  const box = (selector: string) => page.locator(selector).evaluate((element) => element.getBoundingClientRect());
  for (let width = 380; width <= 1400; width += 10) {
    await page.setViewportSize({ width, height: 800 });
    expect((await box(".top-end")).top, `at ${width} px`).toBeLessThan((await box(".brand")).bottom);
    expect((await box(".tabs a:last-child")).right, `at ${width} px`).toBeLessThan((await box(".tabs")).right + 1);
  }
});

test.describe("on a phone", () => {
  test.use({ hasTouch: true, viewport: { width: 390, height: 844 } });

  test("the search is closed with a tap", async ({ lab, page }) => {
    await page.goto(await serveDemo(lab));
    await page.getByRole("button", { name: "Search", exact: true }).tap();
    await page.getByRole("button", { name: "Close the search" }).tap();
    await expect(page.getByRole("dialog")).toBeHidden();
  });
});
