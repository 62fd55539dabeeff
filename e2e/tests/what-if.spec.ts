// Tests the what-if for drains and for added nodes, and an operator's own script that uses it.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Plan, WhatIf } from "../support/api-types.ts";
import { PLIMSOLL, expect, expectExitCode, getJson, test } from "../support/fixtures.ts";
import { LAB_DIR, service, systemJob } from "../support/nomad.ts";
import { headline, panel, saveScreenshots } from "../support/pages.ts";
import { Child } from "../support/process.ts";

const nodeConstraint = (RTarget: string) => ({ LTarget: "${node.unique.name}", Operand: "=", RTarget });

test("a drain leaves the allocations unplaced that the what-if predicted", async ({ lab, page }) => {
  const nomad = await lab.startNomad();
  await lab.addNodes(nomad, "a", "b", "c");
  const distinctHosts = { job: { Constraints: [{ Operand: "distinct_hosts", RTarget: "true" }] } };
  await nomad.deploy(service("shop:web", 3, 1500, distinctHosts), 3);
  await nomad.deploy(service("api", 3, 500, distinctHosts), 3);
  await lab.addNodes(nomad, "spare");
  await nomad.deploy(systemJob("agent", 100), 4);
  const { url } = await lab.serve(nomad.env);

  await page.goto(`${url}/what-if`);
  await expect(headline(page)).toHaveText("Which nodes would be drained?");
  await saveScreenshots(page, "drain-empty");
  await page.getByRole("searchbox", { name: "Find a node" }).fill("a");
  await page.getByRole("group", { name: "Nodes to add" }).getByRole("link", { name: "a", exact: true }).click();
  await expect(headline(page)).toHaveText("The allocations on a fit elsewhere");
  await expect(panel(page, "Where the allocations would fit").getByRole("row")).toHaveText([
    /To/,
    /api.*spare/,
    /web.*spare/,
  ]);
  await saveScreenshots(page, "drain-fits");
  await page.getByRole("searchbox", { name: "Find a node" }).fill("b");
  await page.keyboard.press("Enter");
  await expect(page).toHaveURL(`${url}/what-if?drain=a&drain=b`);
  await expect(headline(page)).toHaveText("Without a and b, 2 allocations would have no node");
  await expect(panel(page, "Lost allocations")).toContainText("distinct_hosts");
  await saveScreenshots(page, "drain-unplaced");

  const runWhatIf = (...nodes: string[]) => lab.run(["what-if", "--json", "--drain", ...nodes], nomad.env);
  const one = await runWhatIf("a");
  const two = await runWhatIf("a", "b");
  const none = await runWhatIf("nowhere");
  expect(one.code, none.stderr).toBe(0);
  expect(two.code, none.stderr).toBe(1);
  expect(none.code, none.stderr).toBe(2);
  expect(none.stderr).toContain("no node named nowhere");
  const report = JSON.parse(two.stdout) as WhatIf;
  expect(await getJson(`${url}/api/v1/what-if?drain=a,b`)).toEqual(report);
  expect(report.allocations.map(({ job, to }) => `${job} ${to}`).sort()).toEqual([
    "api null",
    "api spare",
    "web null",
    "web spare",
  ]);

  await nomad.deploy(
    service("only", 1, 64, { group: { Affinities: [{ ...nodeConstraint("spare"), Weight: 100 }] } }),
    1,
  );
  const exitCodeWith = async (flags: string) =>
    (await lab.run(`what-if --drain spare${flags}`.split(" "), nomad.env)).code;
  expect(await exitCodeWith("")).toBe(0);
  expect(await exitCodeWith(" --strict")).toBe(1);
  expect(await exitCodeWith(" --strict --accept downtime")).toBe(0);

  for (const name of ["a", "b"]) await nomad.setEligibility(name, "ineligible");
  for (const name of ["a", "b"]) await nomad.drain(name, -1);
  for (const job of ["api", "web"]) await expect.poll(() => nomad.healthyNodes(job)).toEqual(["c", "spare"]);
});

test("a zone is lost in one click, and added nodes unblock what the what-if said", async ({ lab, page }) => {
  const nomad = await lab.startNomad();
  const inZone = (name: string) => ({ name, meta: { zone: name[0] } });
  await lab.addNodes(nomad, ...["x1", "x2", "y1"].map(inZone));
  await nomad.deploy(systemJob("agent", 400), 3);
  await nomad.deploy(service("web", 3, 2100), 3);
  const { url } = await lab.serve(nomad.env);
  await page.goto(`${url}/what-if`);
  await page.getByRole("group", { name: "Lose a zone" }).getByRole("link", { name: "x" }).click();
  await expect(headline(page)).toHaveText("Without x1 and x2, 2 allocations would have no node");
  expectExitCode(await lab.run(["what-if", "--where", "meta.zone=x"], nomad.env), 1);

  await nomad.register(service("api", 3, 2100));
  await nomad.waitForPlacementFailure("api");
  await page.goto(`${url}/what-if`);
  await page.getByLabel("How many").fill("2");
  await page.getByLabel("Like the node").fill("y1");
  await page.getByRole("button", { name: "Add", exact: true }).click();
  await expect(headline(page)).toHaveText("With 2 more nodes like y1, 1 allocation would still be blocked");
  await saveScreenshots(page, "what-if-added");
  expectExitCode(await lab.run(["what-if", "--add", "3", "--like", "y1"], nomad.env), 0);

  await lab.addNodes(nomad, "y2", "y3");
  await expect.poll(() => nomad.healthyNodes("api")).toEqual(["y2", "y3"]);
  await expect.poll(() => nomad.healthyNodes("agent")).toHaveLength(5);
});

test("a script of what-if, check, plan and apply upgrades three real nodes, and leaves them evenly loaded", async ({
  lab,
}) => {
  test.setTimeout(420_000);
  const nomad = await lab.startNomad(3, { ALGORITHM: "spread" });
  const rollout = { MinHealthyTime: 1e9, MaxParallel: 3 };
  await nomad.deploy(systemJob("agent", 64), 3);
  await nomad.deploy(service("web", 6, 400, { group: { Update: rollout, Migrate: rollout } }), 6);

  const script = `
    set -eu
    for node in $NODES; do
      id=$(nomad node status -json | jq -er --arg name "$node" '.[] | select(.Name == $name and .Status == "ready").ID')
      plimsoll what-if --drain "$node" --strict
      nomad node drain -enable -yes -deadline 15m "$id"
      upgrade "$node"
      nomad node eligibility -enable "$id"
      plimsoll check --node "$node" --wait 5m
    done
    plimsoll plan --max-moves 50 --json > plan.json
    plimsoll apply plan.json --yes`;
  const shellFunctions = `
    cd "$WORK"
    plimsoll() { "$PLIMSOLL" "$@"; }
    upgrade() {
      "$CLUSTER" stop-node "$DIR" "\${1#node-0}"
      "$CLUSTER" start-node "$DIR" "\${1#node-0}"
      until nomad job allocs -json web | jq -e 'map(select(.DesiredStatus == "run" and .DeploymentStatus.Healthy)) | length == 6'
      do sleep 0.2; done
      echo "Upgraded $1."
    }`;
  const env = { ...nomad.env, PLIMSOLL, CLUSTER: join(LAB_DIR, "cluster"), DIR: nomad.dir, WORK: lab.dir };
  const runScript = (NODES: string) =>
    lab.stopOnCleanup(new Child("bash", ["-c", `${shellFunctions}\n${script}`], { ...env, NODES })).exited;

  const { code, stdout, stderr } = await runScript("node-01 node-02 node-03");
  expect(code, stdout + stderr).toBe(0);
  expect(stdout.match(/^Upgraded/gm)?.length, stdout + stderr).toBe(3);
  const finalPlan = JSON.parse(readFileSync(join(lab.dir, "plan.json"), "utf8")) as Plan;
  expect(finalPlan.moves.map((move) => move.to)).toEqual(["node-03", "node-03"]);
  expect(await nomad.healthyNodes("web")).toEqual(["node-01", "node-01", "node-02", "node-02", "node-03", "node-03"]);
  expect(await nomad.healthyNodes("agent")).toEqual(["node-01", "node-02", "node-03"]);
  expect(await nomad.ineligibleNodes()).toEqual([]);

  await test.step("the script stops before a drain that would leave an allocation with no node", async () => {
    await nomad.deploy(service("tied", 1, 64, { job: { Constraints: [nodeConstraint("node-01")] } }), 1);
    expect(await runScript("node-01")).toMatchObject({
      code: 1,
      stdout: expect.stringContaining("would have no node"),
    });
    expect(await nomad.ineligibleNodes()).toEqual([]);
  });
});
