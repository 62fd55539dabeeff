// The JSON types of Plimsoll's HTTP API and `--json` output, as far as the tests read them.

export interface Reason {
  kind: string;
  group: string | null;
  short?: number;
  label: string;
  message: string;
  nomad_key?: string;
  advice: { text: string; command: string; ui: string };
}

export interface JobCoverage {
  namespace: string;
  job: string;
  covered: number;
  expected: number;
  excluded: number;
  unavailable: number;
  starting: number;
  outdated: number;
  at_risk: number;
  headline: string;
  nodes: NodeCoverage[];
}

export interface NodeCoverage {
  name: string;
  id: string;
  state: string;
  reasons: Reason[];
  fenced?: boolean;
  since?: { at: number; exact: boolean };
  preemption?: { outcome: string };
}

export interface Candidate extends Pick<NodeCoverage, "name" | "id" | "reasons" | "preemption"> {
  outlook: string;
  copies?: number;
}

export interface Fit {
  blocked: boolean;
  groups: { group: string; unplaced: number; copies?: number; nodes: Candidate[] }[];
}

export interface Coverage {
  region: string;
  complete: boolean;
  jobs: JobCoverage[];
  sysbatch: JobCoverage[];
}

export type Method = "stop-first" | "start-first";

export interface Plan {
  format: number;
  region: string;
  moves: {
    alloc: string;
    namespace: string;
    job: string;
    from: string;
    from_id: string;
    to: string;
    to_id: string;
    method: Method;
    pin?: number;
    fallback?: string;
    exact: boolean;
    choices: number;
    chance: number;
    chance_of_to: number;
    goal: string;
    why: string;
    fence: string[];
    evaluations: number;
    consent?: string[];
  }[];
  goals: string[];
  pinned: object[];
  empty?: string[];
  warnings: string[];
  notes: string[];
  before: object;
  after: object;
}

export interface MoveReport {
  answer: { headline: string; detail: string };
  plan: Plan | null;
  destinations: { name: string; method: Method; after: { cpu: number; memory: number } }[];
  refused: { label: string; nodes: { name: string; why: string }[] }[];
}

export interface WhatIf {
  fits: boolean | null;
  tight: boolean;
  hangs: boolean;
  allocations: {
    job: string;
    from: string;
    outcome: string;
    to: string | null;
    why: string | null;
    evicted_by: string | null;
    at_risk: boolean;
    waits: string | null;
  }[];
  downtime: { job: string }[];
}

export interface RunSummary {
  id: string;
  owner: string;
  answer: { headline: string; detail: string };
  outcome: string | null;
  paused: boolean;
}

export interface Runs {
  runs: RunSummary[];
}

export interface MoveResult {
  id: string;
  to: string;
  exact: boolean;
  chance: number;
  chance_of_to: number;
  landed: string | null;
  landing: "previewed" | "acceptable" | "elsewhere" | "bad" | null;
  fence: { nodes: number; millis: number } | null;
  stage: string;
  remark: string | null;
}

export interface Figures {
  stacked: number;
  out_of_band: number | null;
}

export interface Run {
  summary: RunSummary;
  moves: MoveResult[];
  before: Figures;
  previewed: Figures;
  after: Figures | null;
  harms: string[];
}

export interface Finding {
  kind: string;
  severity: string;
  title: string;
  message: string;
  cause?: string;
  pool?: string;
  jobs: { namespace: string; job: string }[];
  nodes: string[];
  remedy: { text: string; links: { label: string; href: string }[]; commands: string[] };
  prevention: { text: string; hcl?: string; command?: string }[];
}

export interface Findings {
  complete: boolean;
  findings: Finding[];
}

export interface Timeline {
  began: number | null;
  points: { at: number; level: { imbalance: number; covered: number; expected: number } | null }[];
  unknown: { from: number; to: number }[];
  marks: { at: number; kind: string; text: string }[];
}

export interface HistoryEvent {
  at: number;
  exact: boolean;
  kind: string;
  job: string | null;
  node: string | null;
  message: string;
}

export interface MaintenancePreview {
  ready: boolean;
  request: object;
  allocations: { job: string; effect: string; to: string | null; exact: boolean }[];
}

export interface Maintenance {
  id: string;
  state: string;
  nodes: { name: string; stage: string; handed_over: boolean }[];
}

export interface JobFileReport {
  fits: boolean | null;
  groups: { group: string; unplaced: number }[];
}
