// One line of the doctor's report.
import { describeError, paint, print, printable } from '../output.js';

export interface Check {
  name: string;
  /** `absent` is no fault: most machines have no adapter. Only `failed` makes a machine unhealthy. */
  status: 'ok' | 'absent' | 'warning' | 'failed';
  detail: string;
  /** Lines of advice. Commands are indented. */
  fix?: string[];
}

/** A string is the detail of a check that has passed. */
export type Finding = string | Omit<Check, 'name'>;

/** If `finding` is rejected, the check has failed. */
export const checkOf = (name: string, finding: Promise<Finding>): Promise<Check> =>
  finding.then(
    (found) => (typeof found === 'string' ? { name, status: 'ok', detail: found } : { name, ...found }),
    (error) => ({ name, status: 'failed', detail: describeError(error) }),
  );

const MARKS = {
  ok: ['green', 'ok  '],
  absent: ['dim', 'no  '],
  warning: ['yellow', 'warn'],
  failed: ['red', 'FAIL'],
} as const;
const NAME_WIDTH = 15;

export function printCheck({ name, status, detail, fix = [] }: Check): void {
  const [style, mark] = MARKS[status];
  print(`${paint(style, mark)}  ${name.padEnd(NAME_WIDTH)} ${printable(detail)}`);
  for (const line of fix) print(`${' '.repeat(NAME_WIDTH + 7)}${printable(line)}`);
}
