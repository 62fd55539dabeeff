// Helpers to make start-first moves, and to read from Nomad what they have done to a job.

import type { IncomingMessage } from "node:http";
import type { MoveReport } from "./api-types.ts";
import { type Lab, expect } from "./fixtures.ts";
import type { AllocStub, Job, Nomad } from "./nomad.ts";
import type { Env } from "./process.ts";

export const START_FIRST = ["--method", "start-first", "--accept", "overlap"];

/** The fields that differ between two versions of the same job. */
const VERSION_FIELDS = [
  ...["Version", "VersionTag", "Stable", "Status", "SubmitTime", "NomadTokenID"],
  ...["CreateIndex", "ModifyIndex", "JobModifyIndex"],
];

export interface StoredJob extends Job {
  Version: number;
  Stable: boolean;
  Stop: boolean;
}

export interface AllocWithTasks extends AllocStub {
  TaskStates: Record<string, { StartedAt: string; Restarts: number }> | null;
}

export const jobPath = ({ ID, Namespace = "default" }: Job, rest = ""): string =>
  `job/${encodeURIComponent(ID)}${rest}?namespace=${Namespace}`;

export const readJob = (nomad: Nomad, job: Job): Promise<StoredJob> => nomad.api(jobPath(job));

/** What the job's owner has defined: the job without the fields that each new version changes. */
export const specification = (job: Job): unknown =>
  JSON.parse(JSON.stringify(job, (field, value: unknown) => (VERSION_FIELDS.includes(field) ? undefined : value)));

export const isPinned = async (nomad: Nomad, job: Job): Promise<boolean> =>
  JSON.stringify(await readJob(nomad, job)).includes("plimsoll:");

/** The job's allocations that are meant to run and have not ended, sorted by name. */
export async function liveAllocs(nomad: Nomad, job: Job): Promise<AllocWithTasks[]> {
  return (await nomad.api<AllocWithTasks[]>(jobPath(job, "/allocations")))
    .filter((alloc) => alloc.DesiredStatus === "run" && ["pending", "running"].includes(alloc.ClientStatus))
    .sort((a, b) => a.Name.localeCompare(b.Name));
}

export const liveIds = async (nomad: Nomad, job: Job): Promise<string[]> =>
  (await liveAllocs(nomad, job)).map((alloc) => alloc.ID);

/** Waits until Nomad has marked the job's version stable, which a start-first move requires. */
export async function waitUntilStable(nomad: Nomad, job: Job): Promise<StoredJob> {
  await expect.poll(async () => (await readJob(nomad, job)).Stable, { timeout: 120_000, intervals: [200] }).toBe(true);
  return readJob(nomad, job);
}

/** Registers jobs, and returns them as Nomad has stored them once they are stable. */
export function deployStable(nomad: Nomad, ...jobs: Job[]): Promise<StoredJob[]> {
  return Promise.all(jobs.map((job) => nomad.register(job).then(() => waitUntilStable(nomad, job))));
}

export const isRegistration = ({ method, url = "" }: IncomingMessage): boolean =>
  method === "PUT" && url.startsWith("/v1/jobs?");

export async function previewMove(lab: Lab, env: Env, alloc: string, ...args: string[]): Promise<MoveReport> {
  const { stdout, stderr } = await lab.run(["move", alloc, "--json", ...args], env);
  expect(stdout, stderr).not.toBe("");
  return JSON.parse(stdout) as MoveReport;
}
