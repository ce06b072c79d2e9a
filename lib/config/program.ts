// Which program this process runs.
import { basename } from 'node:path';
import { isUnderPm2 } from './pm2.js';
import { environment } from './variables.js';

export const scriptPath = (): string | undefined =>
  (isUnderPm2() && environment().pm_exec_path) || process.argv[1];

/** The names by which a rule may know this process: Node's, and its script's. */
export function programNames(): string[] {
  const paths = ['node', process.execPath, scriptPath() ?? 'node'];
  return [...new Set(paths.map((path) => basename(path)))];
}
