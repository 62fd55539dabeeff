// Tests what a page downloads: only the code that it needs, and only the start of a long list.

import { expect, test } from "../support/fixtures.ts";
import { service } from "../support/nomad.ts";
import { auditPage, headline, panel, saveScreenshots } from "../support/pages.ts";

test("the map needs one WASM module, and another page retries until it has its own", async ({
  lab,
  page,
  browserConsole,
}) => {
  browserConsole.allow(/ERR_FAILED|Failed to fetch/);
  const { url } = await lab.serve({}, "--demo");
  const modules: string[] = [];
  page.on("request", (request) => modules.push(...(/\w+\.wasm$/.exec(request.url()) ?? [])));
  await page.goto(`${url}/placement`);
  await page.getByRole("application").press("ArrowRight");
  await expect(page.locator(".cursor")).toBeVisible();
  expect(modules).toEqual(["app_bg.wasm"]);

  await page.route(/\.wasm$/, (route) => route.abort());
  await page.getByRole("link", { name: "Coverage" }).click();
  await expect(page.getByRole("alert")).toContainText("could not be downloaded");
  await saveScreenshots(page, "module-missing");
  await page.unrouteAll();
  await expect(headline(page)).toContainText("system job");
  await expect(page.getByRole("alert")).toBeHidden();
});

test("Show all fetches the rows that the server has left out", async ({ lab, page }) => {
  const nomad = await lab.startNomad();
  await lab.addNodes(nomad, ...Array.from({ length: 30 }, (_, number) => `n${number}`));
  await nomad.deploy(service("web", 30, 3000), 30);
  await page.goto(`${(await lab.serve(nomad.env)).url}/jobs/default/web`);
  const allocations = panel(page, "Allocations");
  await expect(allocations.getByRole("listitem")).toHaveCount(12);
  await auditPage(page, "long-list");
  await allocations.getByRole("button", { name: "Show all 30" }).click();
  await expect(allocations.getByRole("listitem")).toHaveCount(30);
  await expect(page).toHaveURL(/\?rows=all$/);
  await page.reload();
  await expect(allocations.getByRole("listitem")).toHaveCount(30);
});
