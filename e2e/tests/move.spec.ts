// Tests the choice of method and of consent in the browser, and the move of one allocation.

import type { Locator, Page } from "@playwright/test";
import { type Lab, expect, test } from "../support/fixtures.ts";
import { type Nomad, service, systemJob } from "../support/nomad.ts";
import {
  auditPage,
  headline,
  notices,
  panel,
  plannedMoves,
  saveScreenshots,
  signIn,
  tableRows,
} from "../support/pages.ts";

const link = (within: Page | Locator, name: string | RegExp): Locator =>
  within.getByRole("link", { name, exact: true });
const button = (within: Page | Locator, name: string): Locator => within.getByRole("button", { name, exact: true });
const runMoves = (page: Page): Locator => panel(page, "Moves").locator(".moves > li");
const confirmation = (page: Page): Locator => page.getByRole("dialog", { name: "Confirm the plan" });

/** Node `a` runs four services of one allocation, and `db`, which writes to a host path. Node `b` is empty. */
async function startUntidyCluster(lab: Lab): Promise<Nomad> {
  const nomad = await lab.startNomad(0, { ALGORITHM: "spread" });
  const size = { cpu: 8000, memory: 8192, drivers: { docker: "healthy", raw_exec: "healthy" } };
  await lab.addNodes(nomad, { name: "a", ...size });
  const task = { Driver: "docker", Config: { image: "example.invalid/db:1", volumes: ["/srv/db:/var/lib/db"] } };
  const jobs = ["blog", "chat", "docs", "feed"].map((name) => service(name, 1, 1024));
  const db = service("db", 1, 2048, { task, group: { Update: { MaxParallel: 0 } } });
  await Promise.all([...jobs, db].map((job) => nomad.deploy(job, 1)));
  await lab.addNodes(nomad, { name: "b", ...size });
  return nomad;
}

test("one click takes the offer for a whole plan, and its consent is confirmed once", async ({ lab, page }) => {
  const nomad = await startUntidyCluster(lab);
  const { url } = await lab.serve(nomad.env);
  const dialog = confirmation(page);
  await page.goto(`${url}/rebalance`);
  await signIn(page);

  await test.step("the offer leaves the database out, and is the only one in view", async () => {
    await expect(page.getByRole("radio", { name: /^Stop-first/ })).toBeChecked();
    await expect(panel(page, "Offer")).toContainText("Start replacements first: 3 moves, all nodes in range");
    await expect(panel(page, "Offer")).not.toContainText("db");
    await expect(link(page, /^Allow /)).toHaveCount(0);
    await panel(page, "Not moved").locator(".gap", { hasText: "stay behind" }).getByText("Allow one to move").click();
    await expect(link(page, /^Allow /)).toHaveText(["Allow db.main[0] to move without its data"]);
    await auditPage(page, "plan-offer");
  });

  await test.step("data that stays behind is confirmed by name, and downtime once for the plan", async () => {
    await page.goto(`${url}/rebalance?allow=db&exclude=blog&exclude=chat`);
    await page.getByRole("checkbox", { name: /^Downtime/ }).click();
    await expect(plannedMoves(page)).toHaveCount(2);
    await expect(plannedMoves(page).filter({ hasText: "db.main" })).toContainText(/data stays behind.*0 of 1 stay up/);
    await button(page, "Apply plan…").click();
    await expect(panel(page, "Pre-flight")).toContainText("passed");
    await dialog.getByLabel(/downtime for (docs|feed)\. To accept that, type downtime/).fill("downtime");
    await expect(dialog).toContainText("Consent: 1 of 2 given");
    await expect(button(dialog, "Move 2 allocations")).toBeDisabled();
    await dialog.getByLabel(/its data would stay behind.*type db/).fill("db");
    await expect(button(dialog, "Move 2 allocations")).toBeEnabled();
    await saveScreenshots(page, "confirm-data");
  });

  await test.step("a move that cannot start first says why, and the dialog is true for both methods", async () => {
    await page.goto(`${url}/rebalance?allow=db&exclude=blog&exclude=chat&method=start-first&accept=overlap`);
    await expect(plannedMoves(page).filter({ hasText: "db.main" })).toContainText(
      /stop-first.*It is stopped first, because/,
    );
    await saveScreenshots(page, "plan-fallback");
    await button(page, "Apply plan…").click();
    await expect(dialog).toContainText(/A stop-first move cannot be undone.*undoes a start-first move/);
    await button(dialog, "Cancel").click();
    await link(page, "Remove accept overlap").click();
    await expect(page).toHaveURL(/allow=db&method=start-first$/);
    await link(page, "Reset").click();
  });

  await test.step("the offered plan starts first, and fences nothing", async () => {
    await link(panel(page, "Offer"), "Preview this plan").click();
    await expect(page).toHaveURL(`${url}/rebalance?method=start-first&accept=overlap`);
    await expect(page.getByRole("radio", { name: /^Start-first/ })).toBeChecked();
    await expect(page.getByRole("checkbox", { name: /^Overlap/ })).toBeChecked();
    await expect(plannedMoves(page)).toHaveText(Array<RegExp>(3).fill(/overlap.*start-first.*1 of 1 stays up/));
    await expect(panel(page, "Temporary job versions").getByRole("term")).toHaveCount(3);
    await expect(panel(page, "Moves")).not.toContainText(/fenc/i);
    await expect(panel(page, "Offer")).toHaveCount(0);
    await auditPage(page, "plan-start-first");
  });

  await test.step("a move is swapped for another, and the swap is undone", async () => {
    const titles = plannedMoves(page).getByRole("rowheader");
    const planned = await titles.allTextContents();
    const unplanned = ["blog", "chat", "docs", "feed"].find((job) => !planned.some((title) => title.startsWith(job)));
    await button(plannedMoves(page).first(), "Swap…").click();
    await auditPage(page, "plan-swap");
    await link(page, new RegExp(`^Move ${unplanned}.main.0. to b`)).click();
    await expect(titles).toHaveText([new RegExp(`^${unplanned}`), ...planned.slice(1)]);
    await link(plannedMoves(page).first(), "Undo swap").click();
    await expect(titles).toHaveText(planned);
    await expect(page).not.toHaveURL(/swap/);
    await expect(titles.first(), "the page keeps its scroll position").toBeInViewport();
  });

  await test.step("one checkbox confirms all three moves", async () => {
    await button(page, "Apply plan…").click();
    await expect(panel(page, "Pre-flight")).toContainText("it pins the job");
    await expect(dialog).toContainText("Stopping the run undoes a move, until its old allocation stops.");
    await expect(dialog.getByText(/to be fenced|cannot be undone/)).toHaveCount(0);
    await expect(button(dialog, "Move 3 allocations")).toBeDisabled();
    await dialog.getByRole("checkbox").check();
    await dialog.getByRole("radio", { name: "Parallel" }).check();
    await expect(button(dialog, "Move 3 allocations")).toBeEnabled();
    await auditPage(page, "confirm-start-first");
    await button(dialog, "Move 3 allocations").click();
    await expect(headline(page)).toHaveText("Done: 3 allocations moved", { timeout: 90_000 });
    await expect(runMoves(page)).toHaveText(Array<RegExp>(3).fill(/start-first.*Healthy before the old allocation/));
    await expect(link(page, "Plan again")).toHaveAttribute("href", /method=start-first$/);
    await saveScreenshots(page, "run-start-first-done");
  });
  expect(await nomad.healthyNodes("blog", "chat", "docs", "feed")).toEqual(["a", "b", "b", "b"]);
  expect(await nomad.healthyNodes("db")).toEqual(["a"]);
});

test("an allocation is moved to a chosen node, and a move that stalls is undone", async ({ lab, page }) => {
  const nomad = await lab.startNomad();
  await lab.addNodes(nomad, "a");
  // Each priority adds a version, so that the second move has an old one to push out.
  for (const Priority of [50, 51, 52])
    await nomad.deploy(service("wiki", 1, 1024, { job: { Priority, Meta: { "lab.stalls_on": "slow" } } }), 1);
  await lab.addNodes(nomad, { name: "slow", memory: 16384 }, "spare", { name: "tiny", memory: 512 });
  await nomad.deploy(systemJob("agent", 64), 4);
  const [{ ID }] = await nomad.allocs("wiki");
  const { url } = await lab.serve(nomad.env);
  const dialog = confirmation(page);

  await test.step("a viewer gets from a node's list to the preview, and cannot apply it", async () => {
    await page.goto(`${url}/nodes/a`);
    await expect(link(panel(page, "Allocations"), "agent.main[0]")).toBeVisible();
    await expect(link(page, /^Move /)).toHaveCount(1);
    await saveScreenshots(page, "node-move");
    await link(page, "Move wiki.main[0]").click();
    await expect(headline(page)).toHaveText("wiki.main[0] can move from a to slow");
    await expect(page.locator(".lead")).toContainText("It means downtime for wiki.");
    expect((await tableRows(panel(page, "Nodes that fit"))).map((row) => [row[0], row[1], row[3]])).toEqual([
      ["slow dc1", "1% → 7%", "Chosen"],
      ["spare dc1", "2% → 27%", "Choose"],
    ]);
    await expect(panel(page, "Nodes that do not fit").getByText(/^tiny is 576 MB short of memory/)).toBeVisible();
    await expect(page.getByText("Only an operator can apply this plan.")).toBeVisible();
    await auditPage(page, "move");
  });

  await test.step("a link to a node that does not fit says why, and lists those that do", async () => {
    await page.goto(`${url}/allocations/${ID}/move?to=tiny`);
    await expect(page.locator(".lead")).toContainText(/wiki.main.0. cannot go to tiny.*short of memory/);
    await saveScreenshots(page, "move-does-not-fit");
    await link(page, "Choose slow").click();
    await expect(headline(page)).toHaveText("wiki.main[0] can move from a to slow");
  });

  await test.step("naming the allocation is not consent", async () => {
    await signIn(page);
    await button(page, "Apply plan…").click();
    await expect(panel(page, "Pre-flight")).toContainText("passed");
    await expect(dialog.getByLabel("To accept that, type wiki")).toBeVisible();
    await expect(button(dialog, "Move 1 allocation")).toBeDisabled();
    await button(dialog, "Cancel").click();
  });

  const startFirst = async () => {
    await button(page, "Apply plan…").click();
    await dialog.getByLabel(/would run twice for a moment/).check();
    await button(dialog, "Move 1 allocation").click();
  };

  await test.step("stopping the run undoes a replacement that does not start", async () => {
    await expect(panel(page, "Offer")).toContainText("Start the replacement first: 1 of 1 stays up");
    await link(page, "Preview this plan").click();
    await startFirst();
    await expect(runMoves(page).locator("[aria-current=step]")).toHaveText("Start the replacement");
    await auditPage(page, "run-start-first");
    await button(page, "Stop the run").click();
    await expect(headline(page)).toHaveText("The run was stopped", { timeout: 90_000 });
    await saveScreenshots(page, "run-start-first-undone");
    expect(await nomad.allocs("wiki")).toContainEqual(expect.objectContaining({ ID, DesiredStatus: "run" }));
  });

  await test.step("planning again keeps the method, and another node can be chosen", async () => {
    await link(page, "Plan again").click();
    await link(page, "Choose spare").click();
    await expect(page).toHaveURL(`${url}/allocations/${ID}/move?to=spare&method=start-first`);
    await expect(headline(page)).toHaveText("wiki.main[0] can move from a to spare");
    await expect(panel(page, "Temporary job versions")).toContainText(/wiki.*\+2 versions pushes out version 0/);
    await saveScreenshots(page, "move-start-first");
    await startFirst();
    await expect(headline(page)).toHaveText(/^Done/, { timeout: 90_000 });
    await saveScreenshots(page, "run-manual-done");
    expect(await nomad.healthyNodes("wiki")).toEqual(["spare"]);
  });

  await test.step("only a running allocation has the action, and not when it is embedded", async () => {
    await link(page, "Open the new allocation").click();
    await expect(headline(page)).toHaveText("wiki.main[0] is running on spare");
    await saveScreenshots(page, "alloc-move");
    const replacement = page.url();
    await link(page, "Move wiki.main[0]").click();
    await expect(headline(page)).toHaveText(/can move from spare/);
    for (const address of [`${replacement}?embed=1`, `${url}/allocations/${ID}`]) {
      await page.goto(address);
      await expect(panel(page, "About")).toContainText("wiki");
      await expect(link(page, /^Move /)).toHaveCount(0);
    }
    await page.goto(`${url}/allocations/${ID}/move`);
    await expect(headline(page)).toHaveText("wiki.main[0] cannot be moved");
    await expect(button(page, "Apply plan…")).toHaveCount(0);
    await saveScreenshots(page, "move-refused");
  });
});

test.describe("on a touch screen", () => {
  test.use({ hasTouch: true });

  test("an allocation on the map is moved with the keyboard or with a tap", async ({ lab, page }) => {
    const { url } = await lab.serve({ PLIMSOLL_OPERATOR_KEY: "" }, "--demo");
    const map = page.getByRole("application");
    const move = link(page.getByRole("group", { name: "Selected allocation" }), /^Move /);
    await page.goto(`${url}/placement?view=inside&filter=shop-12`);
    await expect(map).toHaveAccessibleName(/with their allocations/);
    await expect(async () => {
      await map.press("ArrowRight");
      await expect(move).toHaveAccessibleName(/shop\/cache/, { timeout: 500 });
    }).toPass({ intervals: [0], timeout: 30_000 });
    const position = await page.locator(".cursor").evaluate((cursor: HTMLElement) => ({
      x: cursor.offsetLeft + cursor.offsetWidth / 2,
      y: cursor.offsetTop + cursor.offsetHeight / 2,
    }));
    await page.keyboard.press("Tab");
    await expect(move).toBeFocused();
    await page.keyboard.press("Enter");
    await expect(headline(page)).toHaveText(/shop\/cache.* can move from shop-12 to/);
    await saveScreenshots(page, "demo-move");

    await page.goBack();
    await map.tap({ position });
    await expect(move).toBeInViewport();
    await auditPage(page, "map-move");
    await move.tap();
    await button(page, "Apply plan…").tap();
    await button(page, "Move 1 allocation").tap();
    await expect(headline(page)).toHaveText(/^Done/);
  });
});

test("a pin that is left over is announced on every page, with the command that undoes it", async ({ lab, page }) => {
  const nomad = await lab.startNomad();
  await lab.addNodes(nomad, "a");
  await nomad.deploy(service("web", 1, 100), 1);
  const marker = { LTarget: "${node.unique.id}", Operand: "!=", RTarget: "plimsoll:run=x:restore=0" };
  await nomad.update(service("web", 1, 100, { group: { Constraints: [marker] } }));
  const { url } = await lab.serve(nomad.env, "--read-only");
  for (const path of ["nodes/a", "rebalance", ""]) {
    await page.goto(`${url}/${path}`);
    await expect(notices(page)).toContainText("web is still pinned by a start-first move.", { timeout: 90_000 });
  }
  await auditPage(page, "leftover-pin");
  await nomad.runCli(...(await notices(page).locator("code").innerText()).trim().split(" ").slice(1));
  await expect(notices(page)).not.toContainText("pinned");
});
