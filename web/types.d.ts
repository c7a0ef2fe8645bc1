// The parts of the API's replies that the console reads, and its own shared types.

type Child = Node | string | number | false | null | undefined | Child[];
type Fields = Record<string, string>;

/** What a route shows. `load` fetches into the page's own state, and `view` draws from that. */
interface Page {
  title: string;
  view(): Child;
  load?(): Promise<unknown>;
  /** How often to load again, in milliseconds. */
  every?: number;
  /** Whether leaving would lose what was typed. */
  isDirty?(): boolean;
}

interface Listing<T> {
  items: T[];
  next?: string | null;
  total?: number;
}

interface Session {
  user: { id: string; email: string; role: string; has_mfa: boolean };
  organization: { id: string; plan: string; max_pipelines: number | null; pipeline_count: number };
  scopes: string[];
  passed_mfa: boolean;
  csrf_token: string;
}

interface Pipeline {
  id: string;
  version: number;
  kind: string;
  project: string;
  state: string;
  lag_seconds: number;
  last_error: string | null;
  hint?: string | null;
  owner: string | null;
  source: string;
  destination: string;
  retained_bytes: number | null;
  slot_limit_bytes: number;
  resets: number;
  last_reset: string | null;
  substitutions: number;
  dead_letters: number;
  rows: number;
  bytes: number;
  rows_per_second: number;
  warning_count?: number;
  warnings: string[];
  tables: CarriedTable[];
}

interface CarriedTable {
  name: string;
  to?: string;
  state: string;
  rows_copied: number;
  rows_estimated: number;
  changes: number;
  refused: number;
}

interface Graph {
  nodes: { id: string; title: string; type: string; role: string; detail: string }[];
  wires: { from: string; to: string; rows: number }[];
  events: { from: string; to: string; event: string }[];
}

interface Samples {
  items: { at_ms: number; lag_seconds: number; rows_per_second: number }[];
  now_ms: number;
}

interface Version {
  version: number;
  published_at: string;
  current: boolean;
  author: string;
  text: string;
}

interface Costs {
  has_slot: boolean;
  pause: string;
  pause_keeping_slot: string;
  resume: string;
  recopy: string;
  verify: string | null;
  rollback: string;
  delete: string;
}

interface DeadLetter {
  table: string;
  op: string;
  key: object | null;
  row: object | null;
  reason: string;
  stored_at: string;
}

interface Verdict {
  equal: boolean;
  not_carried: string[];
  tables: {
    name: string;
    source_rows: number;
    missing: number;
    extra: number;
    differing: number;
    repaired?: number;
    keys: { kind: string; key: object }[];
  }[];
}

interface Diagnostic {
  line: number;
  column: number;
  severity: string;
  code: string;
  message: string;
  hint: string;
}

interface Validation {
  valid: boolean;
  diagnostics: Diagnostic[];
  nodes?: { id: string; type: string; table?: string; columns: string[]; rows: Fields[] }[];
}

interface Connection {
  id: string;
  connector: string;
  address: string;
  project: string;
}

interface SourceTable {
  name: string;
  schema: string;
  table: string;
  key: string[];
  columns: object[];
}

interface Project {
  id: string;
  pipeline_count: number;
  connection_count: number;
}

interface Formula {
  table: string;
  name: string;
  formula: string;
}

interface Bounds {
  lo?: number | null;
  hi?: number | null;
}

interface Bucket {
  table: string;
  name: string;
  type: string;
  definition: {
    cols?: Record<string, Bounds>;
    open_after?: number;
    close_after?: number;
    target?: string;
  };
}

interface Incident {
  entity: string | null;
  ts: string | null;
  bucket: string;
  channel: string;
  event: string;
  value: number | string | null;
  lo: number | null;
  hi: number | null;
}

interface Series {
  read_from: string | null;
  entity: string | null;
  entities: string[];
  points: { ts: string; value: number }[];
}

interface View {
  id: string;
  pipeline: string | null;
  key: string[];
  columns: { name: string; is_nested: boolean }[];
}

interface Token {
  id: string;
  name: string;
  scope: string;
  created_by: string | null;
  created_at: string;
  expires_at: string | null;
}

interface Member {
  id: string;
  email: string;
  role: string;
  has_mfa: boolean;
  created_at: string;
}

interface JSON {
  rawJSON?(text: string): unknown;
  isRawJSON?(value: unknown): boolean;
}
