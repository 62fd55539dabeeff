// Tests buttons and dialogs: their position, when they are disabled, and which response they show.

import { EventEmitter, once } from "node:events";
import { join } from "node:path";
import type { Locator, Page, Route } from "@playwright/test";
import { expect, test } from "../support/fixtures.ts";
import { service, systemJob } from "../support/nomad.ts";
import { auditPage, headline, panel, saveScreenshots, signIn } from "../support/pages.ts";
import { ROOT } from "../support/process.ts";
import { startProxy } from "../support/proxy.ts";
import { deployStacked } from "../support/runs.ts";

const LAPTOP = { width: 1366, height: 650 };
const PHONE = { width: 375, height: 667 };

const button = (page: Page, name: string | RegExp): Locator => page.getByRole("button", { name, exact: true });

/** Holds back the next matching request. `release` lets it through, or rejects it with the given error. */
async function holdNextRequest(page: Page, url: RegExp): Promise<{ release: (error?: string) => Promise<void> }> {
  const decision = new EventEmitter();
  const response = new EventEmitter();
  const decided = once(decision, "made") as Promise<[string | undefined]>;
  const handle = async (route: Route) => {
    const [error] = await decided;
    await (error ? route.fulfill({ status: 409, json: { error } }) : route.continue());
    await (await route.request().response())?.finished();
    response.emit("given");
  };
  await page.route(url, handle, { times: 1 });
  const release = async (error?: string) => {
    decision.emit("made", error);
    await once(response, "given");
  };
  return { release };
}

/** Expects the element to be completely inside the viewport, and not covered by another. */
async function expectInView(locator: Locator): Promise<void> {
  await expect(locator).toBeInViewport({ ratio: 0.99 });
  const isOnTop = (element: Element) => {
    const { x, y, width, height } = element.getBoundingClientRect();
    return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
  };
  expect(await locator.evaluate(isOnTop)).toBe(true);
}

const screenshot = (page: Page, name: string) =>
  page.screenshot({ path: join(ROOT, "e2e/screenshots", `${name}.png`) });

test("a run's buttons stay in place, are disabled while sending, and clear an old error", async ({
  lab,
  page,
  browserConsole,
}) => {
  browserConsole.allow(/409/);
  const { url } = await lab.serve({}, "--demo");
  const query = "goal=stacking&max_moves=5&max_fence=60&exact=true";
  await page.goto(`${url}/rebalance?${query}`);
  await signIn(page);
  await button(page, "Apply plan…").click();
  await button(page, "Move 5 allocations").click();
  const buttons = ["Pause", "Next move", "Resume", "Stop the run"].map((name) => button(page, name));
  const [pause, next, resume, stop] = buttons;
  const positions = () => Promise.all(buttons.map((each) => each.boundingBox()));
  await expect(panel(page, "Log")).toContainText("All fenced nodes are eligible again.");
  await pause.click();
  await expect(page.locator(".lead")).toContainText(/Paused.*Unless it is resumed/);
  const before = await positions();

  const refused = await holdNextRequest(page, /\/step$/);
  await next.click();
  for (const each of buttons) await expect(each).toBeDisabled();
  await refused.release("the run is not paused, so it cannot step");
  await expect(page.getByRole("alert")).toContainText("cannot step");
  expect(await positions()).toEqual(before);
  await auditPage(page, "run-order-refused");

  // Another operator steps the run.
  await page.request.post(`${url}/api/v1/runs/${page.url().split("/").at(-1)}/step`, {
    data: {},
    headers: { Origin: url },
  });
  await expect(resume).toBeDisabled();
  expect(await positions()).toEqual(before);
  await expect(headline(page)).toHaveText("Paused before the next move");
  await expect(page.getByRole("alert")).toHaveCount(0);
  expect(await positions()).toEqual(before);

  await next.dblclick();
  await expect(panel(page, "Log").getByText("All fenced nodes are eligible again.")).toHaveCount(3);
  await stop.click();
  await expect(page.locator(".lead")).toContainText(/was stopped.*3 of 5 moves finished.*has become healthy/);
  await saveScreenshots(page, "run-healthy-since");
  await expect(page.getByRole("link", { name: "Plan again" })).toHaveAttribute("href", `/rebalance?${query}`);
});

test("the confirmation keeps its consent field and error in view, and counts the same moves as the pre-flight", async ({
  lab,
  page,
  browserConsole,
}) => {
  browserConsole.allow(/409/);
  const nomad = await lab.startNomad(0, { PREEMPT: "false" });
  await deployStacked(lab, nomad, service("api", 2, 10), service("web", 2, 10), service("ledger", 1, 4000));
  await lab.addNodes(nomad, { name: "large", memory: 9000 });
  await nomad.deploy(systemJob("agent", 256), 3);
  await page.goto(`${(await lab.serve(nomad.env)).url}/rebalance?allow=ledger.main[0]`);
  await signIn(page);
  const dialog = page.getByRole("dialog", { name: "Confirm the plan" });
  const consent = page.getByLabel("To accept that, type ledger");
  const confirm = button(page, /^Move \d/);

  for (const [name, size] of Object.entries({ laptop: LAPTOP, phone: PHONE })) {
    await page.setViewportSize(size);
    await button(page, "Apply plan…").click();
    await expect(panel(page, "Pre-flight")).toContainText("The run stops 3 allocations");
    await expectInView(consent);
    await expect(consent).toHaveValue("");
    await expect(confirm).toBeDisabled();
    await consent.fill("ledger");

    const start = await holdNextRequest(page, /\/api\/v1\/runs\?/);
    await confirm.click();
    for (const control of [confirm, button(page, "Cancel"), consent]) await expect(control).toBeDisabled();
    await screenshot(page, `confirm-sending-${name}`);
    await start.release("the run 20261225-094833-b067, started by an operator, holds the lock; wait for it to end");
    for (const part of [dialog.getByRole("alert"), consent, confirm]) await expectInView(part);
    await screenshot(page, `confirm-refused-${name}`);
    await button(page, "Cancel").click();
  }

  await button(page, "Apply plan…").click();
  await expect(confirm).toHaveText("Move 3 allocations");
  for (const [job, left] of [
    ["api", "2 allocations"],
    ["web", "1 allocation"],
  ]) {
    await nomad.api(`job/${job}`, undefined, "DELETE");
    await expect(panel(page, "Pre-flight")).toContainText(`The run stops ${left}`);
    await expect(confirm).toHaveText(`Move ${left}`);
  }
  await expect(dialog.getByText("out of date, will be skipped")).toHaveCount(2);
  await auditPage(page, "confirm-stale");
});

test("the evaluation dialog shows the newest preview, and shows a failure even after it was closed", async ({
  lab,
  page,
  browserConsole,
}) => {
  browserConsole.allow(/409/);
  const nomad = await lab.startNomad(0, { PREEMPT: "false" });
  await lab.addNodes(nomad, "a");
  await nomad.deploy(service("leaving", 1, 4000), 1);
  await nomad.register(systemJob("agent", 256));
  await expect.poll(() => nomad.api<unknown[]>("evaluations?status=blocked")).toHaveLength(1);
  await page.setViewportSize(LAPTOP);
  // A purge frees the memory without triggering an evaluation.
  await nomad.api("job/leaving?purge=true", undefined, "DELETE");
  // Make the job look an hour old, so that its grace period is over.
  const rewrite = (body: string) =>
    body
      .replace(/"SubmitTime":\d+/g, `"SubmitTime":${Date.now() - 3.6e6}000000`)
      .replace(/"Timestamp":"\d{4}/g, '"Timestamp":"2020');
  await page.goto(`${(await lab.serve({ NOMAD_ADDR: await startProxy(lab, nomad, { rewrite }) })).url}/coverage`);
  await signIn(page);
  const open = button(page, "Evaluate all again…");
  const dialog = page.getByRole("dialog", { name: "Evaluate again" });

  const slow = await holdNextRequest(page, /\/evaluation$/);
  await open.click();
  await page.keyboard.press("Escape");
  await open.click();
  await expect(dialog).toContainText("It starts an allocation on a.");
  await slow.release("this answer is out of date");

  const write = await holdNextRequest(page, /\/evaluation$/);
  await button(page, "Evaluate 1 job").click();
  await expect(button(page, "Evaluate 1 job")).toBeDisabled();
  await screenshot(page, "evaluate-sending-laptop");
  await page.keyboard.press("Escape");
  await expect(open).toBeDisabled();
  await write.release("Nomad denied permission");
  await expect(dialog.getByRole("alert")).toHaveText("Nomad denied permission.");
  await saveScreenshots(page, "evaluate-refused");
});
