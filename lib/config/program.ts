// Which program this process runs.
import { basename } from 'node:path';
import { environment } from '../platform/environment.js';
import { isUnderPm2 } from '../platform/pm2.js';

const scriptPath = (): string | undefined => (isUnderPm2() && environment().pm_exec_path) || process.argv[1];

export const programName = (): string => basename(scriptPath() ?? process.title);

/** The names by which a rule may know this process: Node's, and its script's. */
export function programNames(): string[] {
  const paths = ['node', process.execPath, scriptPath() ?? 'node'];
  return [...new Set(paths.map((path) => basename(path)))];
}
