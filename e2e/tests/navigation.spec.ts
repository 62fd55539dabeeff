// Tests navigation: the search box, links, embedding, and many open tabs.

import { expect, test } from "../support/fixtures.ts";
import { service } from "../support/nomad.ts";
import { auditPage, headline, panel } from "../support/pages.ts";

test("any name can be searched for, linked to and highlighted with the keyboard", async ({ lab, page, context }) => {
  const node = `a/b %2541 <img src=x> & "ü" 節點?#`;
  const job = `=x/%41&<b>"?#+ק`;
  const nomad = await lab.startNomad();
  await lab.addNodes(nomad, { name: node, meta: { "r&d": `<i>"%` } }, "plain");
  await nomad.deploy(service(job, 2, 3000), 2);
  const { url } = await lab.serve(nomad.env);
  await page.goto(url);
  await expect(headline(page)).toBeVisible();
  const search = async (key: string, text: string) => {
    await page.keyboard.press(key);
    await expect(page.getByRole("combobox", { name: "Name or ID" })).toBeFocused();
    await page.keyboard.insertText(text);
  };

  await search("/", "節點");
  await page.keyboard.press("Enter");
  await expect(headline(page)).toHaveText(`${node} · ready`);
  await search("Control+k", "%41&");
  const hits = page.getByRole("listbox", { name: "Matches" }).getByRole("option");
  await expect(hits).toHaveText([/^job/, /^allocation/, /^allocation/]);
  await auditPage(page, "search");
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  await expect(headline(page)).toContainText(`${job}.main[0] is running on`);
  await panel(page, "About").getByRole("link", { name: job, exact: true }).press("Enter");
  await page.reload();
  await expect(headline(page)).toHaveText(`${job} has 2 allocations on 2 nodes`);

  await page.getByRole("link", { name: "Show on map" }).press("Enter");
  await page.getByLabel("Group by").selectOption("meta.r&d");
  await page.getByLabel("Filter").pressSequentially("a/b");
  await expect(page.getByRole("dialog")).toBeHidden();
  await context.grantPermissions(["clipboard-read", "clipboard-write"]);
  await page.getByRole("button", { name: "Copy link" }).press("Enter");
  await expect(page.getByRole("button", { name: "Copied" })).toBeVisible();
  const copied = await page.evaluate(() => navigator.clipboard.readText());
  await page.goto(`${copied}&table=1`);
  await expect(page.getByRole("columnheader", { name: `Allocations of ${job}` })).toBeVisible();
  await expect(page.getByRole("rowheader")).toHaveText([`<i>"%`, node]);
  await expect(page.locator("main img, main i")).toHaveCount(0);

  const file = async (name: string) => (await fetch(`${url}/${name}${new URL(copied).search}&view=jobs`)).text();
  expect(await file("heatmap.csv")).toContain(`"'${job.replace('"', '""')}","main","${node.replaceAll('"', '""')}",1`);
  const tags = (text: string) =>
    [...new DOMParser().parseFromString(text, "image/svg+xml").querySelectorAll("*")].map((each) => each.tagName);
  expect(new Set(await page.evaluate(tags, await file("heatmap.svg")))).toEqual(new Set(["svg", "rect", "text"]));
});

test("ten tabs of one browser all load, and all stay live", async ({ lab, context }) => {
  const nomad = await lab.startNomad();
  await lab.addNodes(nomad, "one");
  const { url } = await lab.serve(nomad.env);
  const tabs = [];
  for (let number = 0; number < 10; number++) {
    const tab = await context.newPage();
    await tab.goto(`${url}/placement?filter=-${number}`);
    await expect(headline(tab)).toHaveText("Fullest node: 0%");
    tabs.push(tab);
  }
  await nomad.register(service("web", 1, 4000));
  for (const tab of tabs) {
    await expect(headline(tab)).toHaveText("one is nearly full");
    await expect(tab.getByRole("status")).toHaveText("live");
  }
});

test("a wiki can embed a page, which has no navigation and opens its links in a new tab", async ({
  lab,
  page,
  browserConsole,
}) => {
  browserConsole.allow(/frame-ancestors/);
  let url = "";
  const origin = await lab.serveHttp((_, response) => {
    const frames = ["/placement?embed=1", "/placement"].map(
      (it) => `<iframe src="${url}${it}" width=600 height=700></iframe>`,
    );
    response.end(`<!doctype html><title>Wiki</title>${frames.join("")}`);
  });
  ({ url } = await lab.serve({}, "--demo", "--allow-frame", origin));

  await page.goto(origin);
  const embedded = page.frameLocator("iframe").first();
  await expect(embedded.getByRole("application")).toHaveAccessibleName(/60 nodes/);
  await expect(embedded.getByRole("navigation").or(embedded.getByRole("button"))).toHaveCount(0);
  await expect.poll(() => browserConsole.errors.join()).toContain("frame-ancestors 'none'");
  await embedded.getByRole("application").press("ArrowRight");
  const [opened] = await Promise.all([page.context().waitForEvent("page"), page.keyboard.press("Enter")]);
  await expect(opened).toHaveURL(`${url}/nodes/worker-01`);

  await page.goto(`${url}/placement?embed=1`);
  await expect(page.getByRole("status")).toHaveText("demo");
  await auditPage(page, "embed");
});

test("Back returns to the same scroll position on a long page", { tag: "@smoke" }, async ({ lab, page }) => {
  await page.goto(`${(await lab.serve({}, "--demo")).url}/placement?table=1`);
  const link = page.getByRole("link", { name: "shop-12" }).first();
  await link.scrollIntoViewIfNeeded();
  const scrolled = () => page.evaluate(() => window.scrollY);
  const before = await scrolled();
  await link.click();
  await expect(headline(page)).toHaveText(/^shop-12 · ready/);
  expect(before).toBeGreaterThan(1000);
  expect(await scrolled()).toBe(0);
  await page.goBack();
  await expect.poll(scrolled).toBe(before);
});
