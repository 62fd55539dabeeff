// Tests the promises of a rolling maintenance on a real Nomad: no outage, and no harm from a crash or another operator.

import type { IncomingMessage } from "node:http";
import { byRunbook, expectNoOutageAndBalance, restartEveryNode } from "../scenarios/rolling-maintenance.ts";
import { type Lab, expect, expectExitCode, test } from "../support/fixtures.ts";
import { type Nomad, service, systemJob } from "../support/nomad.ts";
import { START_FIRST, deployStable, isPinned, isRegistration, liveAllocs } from "../support/pins.ts";
import { limitToNamespace, startProxy } from "../support/proxy.ts";

const START = ["maintenance", "start", ...START_FIRST, "--min-ready-time", "0s", "--no-rebalance", "--yes"];

test("the runbook restarts six real clients, and only the service on a host volume fails a probe", async ({ lab }) => {
  test.setTimeout(900_000);
  expectNoOutageAndBalance(await restartEveryNode(lab, byRunbook));
});

const STEPS = ["ineligible", "pin", "promote", "restore", "drain", "hand-over", "eligible"];

/** Returns a function that names the step of each request. */
function stepNamer(): (request: IncomingMessage) => string | undefined {
  const [eligibility, registrations] = [
    ["ineligible", "eligible"],
    ["pin", "restore"],
  ];
  return (request) => {
    const { url = "" } = request;
    if (isRegistration(request)) return registrations.shift();
    if (url.includes("/eligibility")) return eligibility.shift();
    return /^\/v1\/(?:deployment|node\/[^/]+)\/(promote|drain)/.exec(url)?.[1];
  };
}

/** Each step has its own namespace, datacenter and lock, so that all can wait for their locks to expire together. */
async function killAfter(lab: Lab, nomad: Nomad, step: string): Promise<void> {
  const stepOf = stepNamer();
  let isResumed = false;
  const beforeRequest = (request: IncomingMessage) => (limitToNamespace(request, step), true);
  const beforeResponse = async (request: IncomingMessage) => {
    if (isResumed || stepOf(request) !== step) return true;
    await child.stop("SIGKILL");
    return false;
  };
  const NOMAD_ADDR = await startProxy(lab, nomad, { beforeRequest, beforeResponse });
  const env = { NOMAD_ADDR, PLIMSOLL_STATE_NAMESPACE: step };
  const child = lab.start([...START, `${step}-a`, "--command", step === "hand-over" ? "kill -9 $PPID" : "true"], env);
  const killed = await child.exited;
  expect(killed.code, `${step}: ${killed.stdout}${killed.stderr}`).toBeNull();
  isResumed = true;
  expectExitCode(await lab.run(["maintenance", "resume", "--command", "true"], env), 0);
}

test("after kill -9 at each step, it resumes and finishes", async ({ lab }) => {
  test.setTimeout(420_000);
  const nomad = await lab.startNomad(0, { CONNECTIONS: "0" });
  const nodes = (suffix: string) => STEPS.map((step) => ({ name: `${step}-${suffix}`, datacenter: step }));
  await lab.addNodes(nomad, ...nodes("a"));
  const jobs = STEPS.map((step) => service(`${step}:${step}`, 1, 64, { job: { Datacenters: [step] } }));
  await deployStable(nomad, ...jobs);
  await lab.addNodes(nomad, ...nodes("b"));

  await Promise.all(STEPS.map((step) => killAfter(lab, nomad, step)));
  expect(await nomad.ineligibleNodes()).toEqual([]);
  for (const job of jobs) {
    expect(await liveAllocs(nomad, job)).toMatchObject([{ NodeName: `${job.ID}-b`, ClientStatus: "running" }]);
    expect(await isPinned(nomad, job)).toBe(false);
  }
});

test("it pauses for a node that never returns, and never opens a node that an operator has drained", async ({
  lab,
}) => {
  const nomad = await lab.startNomad();
  const dying = await lab.addNodes(nomad, "b");
  await lab.addNodes(nomad, "a", "c", "d");
  await nomad.deploy(systemJob("agent", 64), 4);
  await deployStable(nomad, service("web", 4, 64));
  const maintenance = (...args: string[]) => lab.start(["maintenance", ...args], nomad.env);
  const send = async (...args: string[]) => expectExitCode(await maintenance(...args).exited, 0);

  const first = lab.start([...START, "a", "b", "c", "--return-timeout", "20s"], nomad.env);
  await first.waitForOutput(/a is yours/);
  await nomad.drain("a");
  await send("done", "a");
  const closedByOthers = "Cause: somebody else has drained a, or made it ineligible.";
  expect(await first.exited).toMatchObject({ code: 1, stdout: expect.stringContaining(closedByOthers) });

  const second = maintenance("resume");
  await second.waitForOutput(/b is yours/);
  await dying.stop("SIGKILL");
  const statusOfB = async () => (await nomad.nodes()).find(({ Name }) => Name === "b")?.Status;
  await expect.poll(statusOfB, { timeout: 120_000 }).toBe("down");
  await send("done", "b");
  expect(await second.exited).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("Cause: b has not come back."),
  });
  expect(await nomad.ineligibleNodes()).toEqual(["a", "b"]);

  await send("skip", "b");
  expect(await maintenance("resume", "--command", "true").exited).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("Skipped: b. a and b are ineligible, until returned to service."),
  });
  expect(await nomad.ineligibleNodes()).toEqual(["a", "b"]);
  expect(await nomad.healthyNodes("agent")).toEqual(["c", "d"]);
  expect(await nomad.healthyNodes("web")).toHaveLength(4);
});
