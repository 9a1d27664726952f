"""A small app's manifests, and the random edits that its team makes to them."""

from harness.builders import account, config_map, cron_job, deployment, ingress, job, secret
from harness.canaries import canary

KEEP, WAVE = "kubectl-safeapply/keep", "kubectl-safeapply/wave"
WORKLOADS = ("web", "db", "report", "migrate")
_HASH_DIGITS = "2456789bcdfghkmt"


class Repository:
    """Each object is a few settings here. All names differ, also across kinds."""

    def __init__(self, random):
        self.random = random
        self.secrets = {name: {"keys": {"a": canary(), "b": canary()}} for name in ("s1", "s2")}
        for settings in self.secrets.values():
            settings["immutable"] = random.random() < 0.4
        self.others = {"cfg", "sa1", "tls"}
        self.tls = "s2"
        self.config = {"level": "1", "CACHE_PASSWORD": canary()}
        self.workloads = {name: self._new_workload() for name in WORKLOADS}
        self.fault = None  # it lasts for one apply

    def manifests(self):
        made = {
            "cfg": config_map("cfg", data=self.config),
            "sa1": account("sa1"),
            "sa2": account("sa2"),
            "tls": ingress(self.tls, "tls"),
        }
        return [
            *(self._secret(name, **settings) for name, settings in self.secrets.items()),
            *(made[name] for name in sorted(self.others)),
            *(self._workload(name, **settings) for name, settings in self.workloads.items()),
        ]

    def edit(self):
        """Makes one edit, and returns its name."""
        edits = [self._rotate] * 3 + [self._rename_secret, self._change_workload] * 2
        edits += [self._change_keys, self._mark, self._remove, self._remove, self._add]
        edits += [self._rename_account, *[self._change_frozen_field] * 2, self._make_a_mistake]
        edit = self.random.choice(edits)
        edit()
        return edit.__name__

    def _new_workload(self):
        reads = self._some_of(self.secrets)
        return {"reads": reads, "account": "sa1", "image": "app:1", "password": canary()}

    def _secret(self, name, keys, immutable=False, keep=False, early=False):
        notes = {KEEP: str(keep).lower(), WAVE: "-1" if early else "0"}
        return secret(
            name, stringData=keys, annotations=notes, **{"immutable": True} if immutable else {}
        )

    def _workload(self, name, reads, account, image, password, optional=False, held=0, peers="a"):
        sources = [{"secretRef": {"name": each, "optional": optional}} for each in reads]
        if name == "migrate":  # it is in an early wave, where the account is not
            early = [
                e for e in sources if self.secrets.get(e["secretRef"]["name"], {}).get("early")
            ]
            container = {
                "envFrom": sources if self.fault == "order" else early,
                "image": f"job:{password[-4:]}",
            }
            notes = {WAVE: "-1", "kubectl-safeapply/recreate": "true"}
            env = {"DB_PASSWORD": password}
            return job(name, env=env, container=container, annotations=notes)
        container = {"envFrom": [*sources, {"configMapRef": {"name": "cfg"}}], "image": image}
        if name == "report":
            return cron_job(name, container=container | {"args": [f"--password={password}"]})
        spec = {"typo": {"replica": 2}, "invalid": {"replicas": -1}}.get(self.fault, {})
        if name == "db":
            strategy = {"rollingUpdate": {"partition": held}}
            spec = {
                "serviceName": peers,
                "updateStrategy": strategy,
                "podManagementPolicy": "Parallel",
            }
        return deployment(
            name,
            kind="StatefulSet" if name == "db" else "Deployment",
            env={"DB_PASSWORD": password},
            container=container,
            pod={"serviceAccountName": account},
            spec=spec | {"revisionHistoryLimit": 2},
        )

    def _some_of(self, names):
        return [name for name in names if self.random.random() < 0.6]

    def _one_of(self, objects):
        return self.random.choice(list(objects.values()) or [{"keys": {}}])

    def _rotate(self):
        self._one_of(self.secrets)["keys"]["a"] = canary()
        self.config = self.random.choice([{"level": "2"}, *[{"CACHE_PASSWORD": canary()}] * 3])

    def _change_keys(self):
        keys, key = self._one_of(self.secrets)["keys"], self.random.choice("bc")
        if not keys.pop(key, None):
            keys[key] = canary()

    def _mark(self):
        settings = self._one_of(self.secrets)
        mark = self.random.choice(["immutable", "keep", "early"])
        settings[mark] = not settings.get(mark)

    def _rename_secret(self):
        """As a kustomize generator does."""
        for old in self._some_of(self.secrets)[:1]:
            new = f"{old[:2]}-{''.join(self.random.choices(_HASH_DIGITS, k=10))}"
            self.secrets[new] = self.secrets.pop(old) | {"keys": {"a": canary()}}
            self.tls = new if self.tls == old else self.tls
            for settings in self.workloads.values():
                settings["reads"] = [new if name == old else name for name in settings["reads"]]

    def _rename_account(self):
        old, new = ("sa1", "sa2") if "sa1" in self.others else ("sa2", "sa1")
        self.others = self.others - {old} | {new}
        for settings in self.workloads.values():
            settings["account"] = new

    def _change_workload(self):
        changes = [
            {"reads": self._some_of(self.secrets)},
            {"image": self.random.choice(["app:1", "app:2", "slow:1"])},
            *[{"password": canary()}] * 2,
            {"optional": self.random.random() < 0.5},
            {"held": self.random.choice([0, 1])},
        ]
        self._one_of(self.workloads).update(self.random.choice(changes))

    def _change_frozen_field(self):
        self.workloads.get("db", {})["peers"] = self.random.choice("abc")

    def _remove(self):
        """Removes one file, and leaves whatever names its object."""
        name = self.random.choice([*self.secrets, *sorted(self.others), *self.workloads])
        if len(self.manifests()) > 2:
            self.secrets.pop(name, None)
            self.workloads.pop(name, None)
            self.others.discard(name)

    def _add(self):
        self.secrets.setdefault(self.random.choice(["s1", "s2", "s3"]), {"keys": {"a": canary()}})
        self.workloads.setdefault(self.random.choice(WORKLOADS), self._new_workload())
        self.others.add(self.random.choice(["cfg", "tls"]))

    def _make_a_mistake(self):
        self.fault = self.random.choice(["typo", "invalid", "order"])
