// The JSON that programs rely on.

export interface Reason {
  kind: string;
  group: string | null;
  short?: number;
  message: string;
}

export interface JobCoverage {
  namespace: string;
  job: string;
  covered: number;
  expected: number;
  excluded: number;
  unavailable: number;
  nodes: { name: string; id: string; state: string; reasons: Reason[]; fenced?: boolean }[];
}

export interface Coverage {
  region: string;
  complete: boolean;
  jobs: JobCoverage[];
}

export interface Plan {
  format: number;
  region: string;
  moves: {
    alloc: string;
    namespace: string;
    job: string;
    from: string;
    to: string;
    chance: number;
    why: string;
    fence: string[];
  }[];
  before: object;
  after: object;
}

export interface Runs {
  runs: { id: string; outcome: string | null }[];
}
