// Injects a fault at each step of a start-first move. Each trial has its own namespace, lock and process in one real
// Nomad, so that all trials can wait for their locks to expire at the same time.

import type { IncomingMessage } from "node:http";
import type { Runs } from "../support/api-types.ts";
import { type Lab, expect } from "../support/fixtures.ts";
import { type Job, type Nomad, nomadBinary, service } from "../support/nomad.ts";
import {
  START_FIRST,
  type StoredJob,
  deployStable,
  isPinned,
  isRegistration,
  jobPath,
  liveAllocs,
  liveIds,
  readJob,
  specification,
} from "../support/pins.ts";
import type { Child } from "../support/process.ts";
import { limitToNamespace, startProxy } from "../support/proxy.ts";
import { watchForViolations } from "./referee.ts";

export const FAULTS = ["kill -9", "lost message", "election", "deployment", "scale", "job stop"] as const;
const STEPS = ["pin", "wait", "pause", "promote", "restore", "verify"] as const;

export type Fault = (typeof FAULTS)[number];
type Step = (typeof STEPS)[number];

export interface Trial {
  fault: Fault;
  /** Whether the fault comes before Nomad receives the step's request, or after Nomad has handled it. */
  when: "before" | "after";
  step: Step;
  /** With one allocation, the promotion ends the pin's deployment. With two on the source, it stays paused. */
  count: number;
}

export interface TrialResult extends Trial {
  /** The outcome in the run's journal. */
  outcome: string;
  /** What became of the job. */
  job: "moved" | "not moved" | "deployed" | "scaled" | "stopped";
}

/** How many processes read the cluster at a time. If all start at once, requests can time out on a busy machine. */
const PARALLEL_STARTS = 4;

export const trialsOf = (fault: Fault, count: number): Trial[] =>
  STEPS.flatMap((step) => (["before", "after"] as const).map((when) => ({ fault, when, step, count })));

const describe = ({ fault, when, step, count }: Trial) => `${fault} ${when} ${step}, with a count of ${count}`;

/** Returns a function that names the step of each request. */
function stepNamer(): (request: IncomingMessage) => Step | undefined {
  let registrations = 0;
  return (request) => {
    const { url = "" } = request;
    if (isRegistration(request)) return ++registrations === 1 ? "pin" : "restore";
    if (url.includes("/deployment?") && registrations > 0) return registrations === 1 ? "wait" : "verify";
    return (["pause", "promote"] as const).find((step) => url.startsWith(`/v1/deployment/${step}/`));
  };
}

/** Forces elections, by freezing the leader until the other two servers have elected a new one. */
class Elections {
  /** Resolves when the latest election is over. */
  over = Promise.resolve();

  constructor(private readonly nomad: Nomad) {}

  /** Returns once the cluster has no working leader. */
  async begin(): Promise<void> {
    const leader = await this.nomad.leader();
    this.signal("SIGSTOP", leader);
    this.over = this.thawAfterElection(leader);
  }

  private async thawAfterElection(leader: number): Promise<void> {
    const others = [1, 2, 3].filter((number) => number !== leader);
    const addresses = others.map((number) => `127.0.0.1:${this.nomad.server(number).port + 1}`);
    const waitForNewLeader = (server: number) => {
      const knowsIt = async () => addresses.includes(await this.nomad.server(server).api("status/leader?stale"));
      return expect.poll(knowsIt, { intervals: [100] }).toBe(true);
    };
    await waitForNewLeader(others[0]).finally(() => this.signal("SIGCONT", leader));
    await waitForNewLeader(leader);
  }

  private signal(signal: "SIGSTOP" | "SIGCONT", server: number): void {
    this.nomad.signal(signal, server === 1 ? "server" : `server-${server}`);
  }
}

/** One trial: a job in its own namespace, whose first allocation is moved from the node `a` to the node `b`. */
class TrialRun {
  readonly job: Job;
  hasTakenLock = false;
  private hasFaulted = false;
  private original!: StoredJob;
  private originalIds: string[] = [];
  private ownersChange?: TrialResult["job"];
  private env = {};
  private log = "";

  constructor(
    private readonly lab: Lab,
    private readonly nomad: Nomad,
    readonly trial: Trial,
    readonly name: string,
  ) {
    this.job = service(`${name}:${name}`, trial.count, 16);
  }

  /** Deploys the job, and returns the ID of the allocation that will be moved. */
  async deploy(): Promise<string> {
    [this.original] = await deployStable(this.nomad, this.job);
    this.originalIds = await liveIds(this.nomad, this.job);
    return this.originalIds[0];
  }

  async move(elections: Elections): Promise<void> {
    const stepOf = stepNamer();
    let target: IncomingMessage | undefined;
    const passes = async (request: IncomingMessage, when: Trial["when"]) =>
      request !== target || when !== this.trial.when || this.injectFault(child, elections);
    const beforeRequest = (request: IncomingMessage) => {
      limitToNamespace(request, this.name);
      this.hasTakenLock ||= Boolean(request.url?.includes("lock-acquire"));
      if (stepOf(request) === this.trial.step) target ??= request;
      return passes(request, "before");
    };
    const beforeResponse = (request: IncomingMessage) => passes(request, "after");
    const NOMAD_ADDR = await startProxy(this.lab, this.nomad, { beforeRequest, beforeResponse });
    this.env = { NOMAD_ADDR, PLIMSOLL_STATE_NAMESPACE: this.name };
    const child = this.lab.start(["move", this.originalIds[0], "--to", "b", ...START_FIRST, "--yes"], this.env);
    const { code, stdout, stderr } = await child.exited;
    this.hasTakenLock = true;
    this.log = `${describe(this.trial)}: exit code ${code}\n${stdout}${stderr}`;
    expect(this.hasFaulted, `the move ended too early. ${this.log}`).toBe(true);
    // A process that lives to see the end of its run must not leave the restore to recovery, unless it says so.
    if (code !== null && code !== 4) expect(await isPinned(this.nomad, this.job), this.log).toBe(false);
  }

  /** Returns whether the request or the response is passed on. */
  private async injectFault(child: Child, elections: Elections): Promise<boolean> {
    const { nomad, job, trial } = this;
    this.hasFaulted = true;
    switch (trial.fault) {
      case "kill -9":
        await child.stop("SIGKILL");
        return false;
      case "lost message":
        return false;
      case "election":
        await elections.begin();
        return true;
      case "deployment": {
        const Job = service(`${this.name}:${this.name}`, trial.count, 16, { task: { Env: { RELEASE: "2" } } });
        await nomad.api(`jobs?namespace=${this.name}`, { Job });
        this.ownersChange = "deployed";
        return true;
      }
      case "scale":
        await nomad.api(jobPath(job, "/scale"), { Target: { Group: "main" }, Count: trial.count + 1 }).then(
          () => (this.ownersChange = "scaled"),
          (error: unknown) => expect(String(error)).toContain("active deployment"),
        );
        return true;
      case "job stop":
        await nomad.api(jobPath(job), undefined, "DELETE");
        this.ownersChange = "stopped";
        return true;
    }
  }

  /** Runs `plimsoll recover`, and returns the outcome of the run. */
  async recover(): Promise<string> {
    const recovered = await this.lab.run(["recover"], this.env);
    this.log += recovered.stdout + recovered.stderr;
    expect(recovered.code, this.log).toBe(0);
    const listed = await this.lab.run(["runs", "--json"], this.env);
    expect(listed.stdout, this.log + listed.stderr).not.toBe("");
    const { runs } = JSON.parse(listed.stdout) as Runs;
    expect(runs, this.log).toMatchObject([{ outcome: expect.any(String) }]);
    return String(runs[0].outcome);
  }

  /** Expects the job to be as its owner last defined it, with all its allocations. */
  async expectIntact(): Promise<TrialResult["job"]> {
    const { nomad, job, ownersChange, originalIds } = this;
    const expected = structuredClone(this.original);
    const [group] = expected.TaskGroups as { Count: number; Tasks: { Env: object }[] }[];
    if (ownersChange === "deployed") group.Tasks[0].Env = { RELEASE: "2" };
    if (ownersChange === "scaled") group.Count++;
    expected.Stop = ownersChange === "stopped";
    const indexes = Array.from({ length: expected.Stop ? 0 : group.Count }, (_, index) => index);
    const state = async () => {
      const current = await readJob(nomad, job);
      const live = await liveAllocs(nomad, job);
      return {
        job: specification(current),
        allocs: live.map(({ Name, ClientStatus, JobVersion }) => [Name, ClientStatus, JobVersion === current.Version]),
      };
    };
    await expect.poll(state, { message: this.log }).toEqual({
      job: specification(expected),
      allocs: indexes.map((index) => [`${this.name}.main[${index}]`, "running", true]),
    });
    if (ownersChange === "deployed" || ownersChange === "stopped") return ownersChange;
    const [first, ...others] = await liveAllocs(nomad, job);
    expect(
      others.map(({ ID }) => ID),
      this.log,
    ).toEqual(expect.arrayContaining(originalIds.slice(1)));
    const hasMoved = first.ID !== originalIds[0];
    expect(first.NodeName, this.log).toBe(hasMoved ? "b" : "a");
    return ownersChange ?? (hasMoved ? "moved" : "not moved");
  }
}

/** Runs the trials. After recovery, no job may be pinned, overwritten or missing an allocation. */
export async function injectPinFaults(lab: Lab, trials: Trial[], release = "1.11.3"): Promise<TrialResult[]> {
  const hasElections = trials.some(({ fault }) => fault === "election");
  const SERVERS = hasElections ? "3" : "1";
  const nomad = await lab.startNomad(0, { NOMAD: nomadBinary(release), SERVERS, CONNECTIONS: "0" });
  lab.onCleanup(() => nomad.cluster("kill-server"));
  const runs = trials.map((trial, number) => new TrialRun(lab, nomad, trial, `trial-${100 + number}`));
  const nodes = (...names: string[]) => names.map((name) => ({ name, cpu: 100_000 }));
  await lab.addNodes(nomad, ...nodes("a"));
  const moved = await Promise.all(runs.map((run) => run.deploy()));
  await lab.addNodes(nomad, ...nodes("b", "c"));

  const elections = new Elections(nomad);
  const move = async (run: TrialRun, number: number) => {
    const mayStart = () => number < runs.filter((other) => other.hasTakenLock).length + PARALLEL_STARTS;
    await expect.poll(mayStart, { timeout: 400_000, intervals: [50] }).toBe(true);
    await run.move(elections);
    await elections.over;
  };
  const recover = async (run: TrialRun) => ({
    ...run.trial,
    outcome: await run.recover(),
    job: await run.expectIntact(),
  });
  const [violations, results] = await watchForViolations(nomad, moved, async () => {
    // An election affects every trial, and could end another one before its own step.
    if (hasElections) for (const [number, run] of runs.entries()) await move(run, number);
    else await Promise.all(runs.map(move));
    const recovered = [];
    for (let first = 0; first < runs.length; first += PARALLEL_STARTS)
      recovered.push(...(await Promise.all(runs.slice(first, first + PARALLEL_STARTS).map(recover))));
    return recovered;
  });
  // The owner's own deployment or stop does stop allocations.
  const ownerStops = runs.filter(({ trial }) => trial.fault === "deployment" || trial.fault === "job stop");
  expect(violations.filter((text) => !ownerStops.some(({ name }) => text.startsWith(name)))).toEqual([]);
  return results;
}
