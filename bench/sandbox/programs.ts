import { execFile } from 'node:child_process';
import { accessSync, constants, existsSync } from 'node:fs';
import { mkdir, mkdtemp, realpath, rm, symlink } from 'node:fs/promises';
import { homedir } from 'node:os';
import { basename, delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import { UserError } from '../../src/util/errors.ts';

const VERSION_VARIABLE = 'EVENKEEL_KUBERNETES_VERSION';
const DEFAULT_VERSION = '1.34.3';
const INSTALLERS = ['micromamba', 'mamba', 'conda'];
const INSTALL_TIMEOUT_MS = 600_000;

/** Gives the path of a program of the control plane, such as `kubectl`. */
export type ProgramFinder = (name: string) => string;

/** Packages of conda-forge that are installed together. */
interface Bundle {
  readonly title: string;
  /** Its folder in the cache. */
  readonly folder: string;
  readonly packages: readonly string[];
  /** How to do without an installer. */
  readonly byHand: string;
}

/** Finds etcd and kube-apiserver, or installs them. A version that is asked for is always installed. */
export async function locatePrograms(): Promise<ProgramFinder> {
  const version = process.env[VERSION_VARIABLE] ?? '';
  const folders = [process.env.KUBEBUILDER_ASSETS ?? '', ...pathFolders()];
  if (version !== '' || !find('etcd', folders) || !find('kube-apiserver', folders)) {
    folders.unshift(await installOnce(controlPlane(version || DEFAULT_VERSION)));
  }
  return (name) => {
    const path = find(name, folders);
    if (path) return path;
    throw new UserError(`${name} is in neither $KUBEBUILDER_ASSETS nor $PATH: put it there.`);
  };
}

/** Finds a program that the sandbox itself does not need, or installs its conda-forge package. */
export async function locateTool(name: string, condaPackage: string): Promise<string> {
  const bundle = {
    title: name,
    folder: condaPackage.replace('=', '-'),
    packages: [condaPackage],
    byHand: `put ${name} on $PATH`,
  };
  return find(name, pathFolders()) ?? join(await installOnce(bundle), name);
}

function controlPlane(version: string): Bundle {
  if (!/^\d+\.\d+(\.\d+)?$/.test(version)) {
    throw new UserError(`${VERSION_VARIABLE} must be a version such as 1.29 or 1.34.3.`);
  }
  return {
    title: `Kubernetes ${version} and etcd`,
    folder: `kubernetes-${version}`,
    packages: [`kubernetes-server=${version}`, `kubernetes-client=${version}`, 'etcd'],
    byHand:
      'put etcd and kube-apiserver on $PATH or in $KUBEBUILDER_ASSETS ' +
      '(`setup-envtest use -p path` prints such a folder)',
  };
}

function pathFolders(): string[] {
  return (process.env.PATH ?? '').split(delimiter);
}

function find(name: string, folders: readonly string[]): string | undefined {
  return folders
    .filter((folder) => folder !== '')
    .map((folder) => join(folder, name))
    .find(isExecutable);
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

/**
 * Installs into a folder of its own and then publishes it with a symbolic link, which is atomic:
 * nobody sees half an installation, and of two that race the second is thrown away.
 */
async function installOnce(bundle: Bundle): Promise<string> {
  const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'evenkeel');
  const published = join(cache, bundle.folder);
  const programs = join(published, 'env', 'bin');
  if (existsSync(programs)) return programs;

  const installer = INSTALLERS.map((name) => find(name, pathFolders())).find(Boolean);
  if (!installer) {
    throw new UserError(
      `The sandbox needs ${bundle.title}: ${bundle.byHand}, or install micromamba, mamba or conda ` +
        'and the rest is done for you.',
    );
  }
  process.stderr.write(`Installing ${bundle.title} into ${cache}, once.\n`);
  await mkdir(cache, { recursive: true });
  const staging = await mkdtemp(`${published}-`);
  try {
    await install(installer, bundle, staging);
    if (!existsSync(programs)) await rm(published, { force: true }); // A link whose folder is gone.
    await symlink(basename(staging), published).catch((error: unknown) => {
      if (!existsSync(programs)) throw error;
    });
  } finally {
    const winner = await realpath(published).catch(() => '');
    if (basename(winner) !== basename(staging)) await rm(staging, { recursive: true, force: true });
  }
  return programs;
}

async function install(installer: string, bundle: Bundle, folder: string): Promise<void> {
  const { title, packages, byHand } = bundle;
  const channel = ['--override-channels', '--channel', 'conda-forge'];
  // Installers that share a package cache can trip over each other's half-unpacked files.
  const downloads = join(folder, 'downloads');
  try {
    await promisify(execFile)(
      installer,
      ['create', '--yes', '--quiet', '--prefix', join(folder, 'env'), ...channel, ...packages],
      { timeout: INSTALL_TIMEOUT_MS, env: { ...process.env, CONDA_PKGS_DIRS: downloads } },
    );
  } catch (error) {
    const reason = (error as Error).message.replaceAll(/\s+/g, ' ').slice(-300);
    throw new UserError(
      `Could not install ${title} from conda-forge (${reason}). ` +
        `Check the network and the version, or ${byHand}.`,
    );
  }
  await rm(downloads, { recursive: true, force: true });
}
