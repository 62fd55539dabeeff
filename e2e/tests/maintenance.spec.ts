// Tests drains and rolling maintenances on a real Nomad, at the command line and in the browser.

import type { Page } from "@playwright/test";
import type { MaintenancePreview } from "../support/api-types.ts";
import { type Lab, expect, expectExitCode, test } from "../support/fixtures.ts";
import { type Nomad, RELEASES, SECOND, nomadBinary, onNode, readPolicy, service, systemJob } from "../support/nomad.ts";
import { auditPage, finding, headline, panel, readHeatmap, saveScreenshots, signIn } from "../support/pages.ts";
import { START_FIRST, deployStable } from "../support/pins.ts";

const ON_VOLUME = { group: { Volumes: { data: { Name: "data", Type: "host", Source: "data" } } } };

/** The node `a` runs two allocations of `web`, `single`, and `db`, whose host volume only it has. */
async function startUntidyCluster(lab: Lab, settings = {}): Promise<Nomad> {
  const nomad = await lab.startNomad(0, settings);
  await lab.addNodes(nomad, { name: "a", host_volumes: { data: { path: "/srv/data" } } });
  await deployStable(nomad, service("web", 2, 400), service("single", 1, 400), service("db", 1, 400, ON_VOLUME));
  await lab.addNodes(nomad, "b", "c");
  await nomad.deploy(systemJob("agent", 64), 3);
  return nomad;
}

for (const release of RELEASES) {
  test(`on Nomad ${release}, a drain does what its preview said, and the node can be returned`, async ({ lab }) => {
    const nomad = await startUntidyCluster(lab, { NOMAD: nomadBinary(release), ACL: "true" });
    const job = { Type: "batch", ...onNode("a").job };
    await nomad.register(service("report", 1, 64, { job, group: { Update: undefined, Migrate: undefined } }));
    await expect.poll(() => nomad.healthyNodes("report")).toEqual(["a"]);
    const env = {
      ...nomad.env,
      NOMAD_TOKEN: await nomad.createToken(readPolicy("operate"), readPolicy("start-first")),
    };
    const drain = (...args: string[]) => lab.run(["drain", "a", ...START_FIRST, "--deadline", "1s", ...args], env);

    const refused = await drain("--yes");
    expectExitCode(refused, 2);
    expect(refused.stderr).toContain("to give it, pass --allow default/db --allow default/report");
    expect(await nomad.ineligibleNodes()).toEqual([]);

    const { allocations } = JSON.parse((await drain("--accept", "downtime", "--json")).stdout) as MaintenancePreview;
    expect(allocations.map(({ job, effect }) => `${job} ${effect}`)).toEqual([
      "report lost",
      "db waits_for_node",
      "single no_downtime",
      "web no_downtime",
      "web no_downtime",
    ]);
    expectExitCode(await drain("--accept", "downtime", "--reason", "new disk", "--yes"), 0);
    for (const job of ["single", "web"]) {
      const previewed = allocations.filter((alloc) => alloc.job === job).map(({ to }) => to);
      expect(await nomad.healthyNodes(job)).toEqual(previewed.sort());
    }
    expect(await nomad.healthyNodes("web")).toEqual(["b", "c"]);
    expect(await nomad.healthyNodes("db", "report")).toEqual([]);
    expect(await nomad.api(`node/${await nomad.nodeId("a")}`)).toMatchObject({
      LastDrain: {
        Status: "complete",
        Meta: { "plimsoll.reason": "new disk", message: expect.stringMatching(/ by .+: new disk/) },
      },
    });

    for (const command of ["recover", "check"]) expectExitCode(await lab.run([command], env), 0);
    expect(await nomad.ineligibleNodes()).toEqual(["a"]);
    const returned = await lab.run(["return", "a"], env);
    expectExitCode(returned, 0);
    expect(returned.stdout).toContain("plimsoll plan --goal balance --node a");
    expect(await nomad.healthyNodes("agent")).toEqual(["a", "b", "c"]);
    await expect.poll(() => nomad.healthyNodes("db")).toEqual(["a"]);
  });
}

test("a canary that awaits promotion does not delay a drain, and a return does not wait for a job that cannot run", async ({
  lab,
}) => {
  const nomad = await lab.startNomad();
  await lab.addNodes(nomad, "a");
  const web = (release: string) =>
    service("web", 2, 64, { group: { Update: { Canary: 1, MinHealthyTime: SECOND } }, task: { Env: { release } } });
  await deployStable(nomad, web("1"));
  await lab.addNodes(nomad, { name: "b", memory: 9000 });
  await nomad.setEligibility("a", "ineligible");
  await nomad.register(web("2"));
  await expect.poll(() => nomad.healthyNodes("web")).toEqual(["a", "a", "b"]);
  await nomad.deploy(systemJob("large", 5000), 1);

  const drained = await lab.run(["drain", "a", ...START_FIRST, "--allow", "web", "--yes"], nomad.env);
  expectExitCode(drained, 0);
  expect(drained.stdout).not.toContain("within 2 minutes");
  const returned = await lab.run(["return", "a", "--wait", "1h"], nomad.env);
  expectExitCode(returned, 1);
  expect(returned.stdout).toContain("out of memory");
});

test("at a terminal, a stop-first drain asks for consent by name, and Ctrl-C only pauses a maintenance", async ({
  lab,
}) => {
  const nomad = await startUntidyCluster(lab);
  const drain = lab.startAtTerminal(["drain", "a"], nomad.env);
  await drain.waitForOutput(
    /Down until a replacement runs: single\. Down until its node returns: db\. To accept that, type downtime/,
  );
  drain.type("downtime\n");
  await drain.waitForOutput(/Type yes to go ahead/);
  drain.type("yes\n");
  expectExitCode(await drain.exited, 0);
  expect(await nomad.healthyNodes("web", "single")).toEqual(Array(3).fill(expect.stringMatching(/b|c/)));
  expectExitCode(await lab.run(["return", "a"], nomad.env), 0);
  await expect.poll(() => nomad.healthyNodes("db")).toEqual(["a"]);

  const options = ["--accept", "downtime", "--min-ready-time", "0s", "--no-rebalance", "--yes"];
  const first = lab.start(["maintenance", "start", "b", ...options], nomad.env);
  await first.waitForOutput(/b is yours/);
  expectExitCode(await first.stop("SIGINT"), 3);
  expect((await lab.run(["maintenance", "status"], nomad.env)).stdout).toContain("The maintenance is paused");
  const second = lab.startAtTerminal(["maintenance", "resume"], nomad.env);
  await second.waitForOutput(/type its name here/);
  second.type("b\n");
  expectExitCode(await second.exited, 0);
  expect(await nomad.ineligibleNodes()).toEqual([]);
});

async function acceptAndConfirm(page: Page, kind: string, button: string): Promise<void> {
  await page.getByRole("radio", { name: /start.first/i }).click();
  for (const name of [/twice/, /db would be down until its node returns/]) {
    await page.getByRole("checkbox", { name }).click();
    await expect(page.getByRole("checkbox", { name })).toBeChecked();
  }
  await expect(headline(page)).toHaveText(/can start, with the risks you accepted/);
  await auditPage(page, `${kind}-preview`);
  await page.getByRole("button", { name: `Start the ${kind}…` }).click();
  const dialog = page.getByRole("dialog", { name: "Confirm and start" });
  await dialog.getByLabel("Reason").fill("<b>kernel</b> patch");
  await dialog.getByRole("checkbox").check();
  await expect(dialog).toContainText("Every node can be drained with this consent.");
  await expect(dialog.getByRole("button", { name: button })).toBeDisabled();
  await dialog.getByLabel(/type default\/db/).fill("default/db");
  await saveScreenshots(page, `${kind}-confirm`);
  await dialog.getByRole("button", { name: button }).click();
}

test("a node is drained from its page, returned to service, and offered a refill", async ({ lab, page }) => {
  const nomad = await startUntidyCluster(lab);
  const { url } = await lab.serve(nomad.env);
  await page.goto(`${url}/nodes/a`);
  await signIn(page);
  await page.getByRole("link", { name: "Drain…" }).click();
  await expect(headline(page)).toHaveText("Draining a needs your consent");
  await expect(page.getByRole("button", { name: "Start the drain…" })).toBeDisabled();
  await saveScreenshots(page, "drain-needs-consent");
  await acceptAndConfirm(page, "drain", "Drain 1 node");
  await expect(headline(page)).toHaveText("Drained a", { timeout: 120_000 });
  await saveScreenshots(page, "drain-done");

  await page.goto(`${url}/nodes/a`);
  await expect(page.getByRole("main")).toContainText("<b>kernel</b> patch");
  await saveScreenshots(page, "node-in-maintenance");
  await page.getByRole("button", { name: "Return a to service" }).click();
  await page.getByRole("button", { name: "Make it eligible" }).click();
  await expect.poll(() => nomad.healthyNodes("agent", "db")).toEqual(["a", "a", "b", "c"]);
  await page.getByRole("link", { name: "Refill it…" }).click();
  await expect(page).toHaveURL(/\/rebalance\?.*goal=balance/);
});

test("a maintenance of the map's selection is shown to every viewer, and outlives its server", async ({
  lab,
  page,
  otherUser,
  browserConsole,
}) => {
  test.setTimeout(420_000);
  browserConsole.allow(/ERR_CONNECTION_(REFUSED|RESET)|ERR_EMPTY_RESPONSE|WebSocket/);
  const nomad = await startUntidyCluster(lab);
  const [first, second] = [await lab.serve(nomad.env), await lab.serve(nomad.env)];
  await page.goto(`${first.url}/placement?filter=name%3Da,b`);
  await signIn(page);
  await page.getByRole("link", { name: "Drain these…" }).click();
  await page.getByRole("link", { name: "Rolling maintenance" }).click();
  await page.getByText("More options").click();
  await page.getByLabel("Must stay ready for").fill("0s");
  await page.keyboard.press("Enter");
  await expect(page).toHaveURL(/min_ready_time=0s/);
  await acceptAndConfirm(page, "maintenance", "Drain 2 nodes in turn");
  await expect(headline(page)).toHaveText("a is drained, and ready for your work", { timeout: 120_000 });
  await auditPage(page, "maintenance-handed-over");

  await otherUser.goto(second.url);
  await expect(finding(otherUser, "maintenance")).toContainText("a is in maintenance");
  await expect(finding(otherUser, "coverage_gap")).toHaveCount(0);
  await saveScreenshots(otherUser, "overview-in-maintenance");
  await otherUser.goto(`${second.url}/placement`);
  const stages = (await readHeatmap(otherUser.getByRole("main"))).map(({ tooltip }) =>
    /in maintenance|waiting/i.exec(tooltip)?.[0].toLowerCase(),
  );
  expect(stages).toEqual(["in maintenance", "waiting", undefined]);

  await first.child.stop("SIGKILL");
  await otherUser.goto(`${second.url}/maintenance`);
  await signIn(otherUser);
  await otherUser.getByRole("button", { name: "This node is done: a" }).click();
  await expect(headline(otherUser)).toHaveText("b is drained, and ready for your work", { timeout: 180_000 });
  await panel(otherUser, "Controls").getByRole("button", { name: "Pause" }).click();
  await expect(headline(otherUser)).toHaveText("The maintenance is paused after 1 of 2 nodes");
  await saveScreenshots(otherUser, "maintenance-paused");
  await panel(otherUser, "Controls").getByRole("button", { name: "Resume" }).click();
  await otherUser.getByRole("button", { name: "This node is done: b" }).click();
  await expect(headline(otherUser)).toHaveText("The maintenance of 2 nodes is done", { timeout: 120_000 });
  expect(await nomad.ineligibleNodes()).toEqual([]);
  expect(await nomad.healthyNodes("web", "single", "db")).toContain("b");
});
