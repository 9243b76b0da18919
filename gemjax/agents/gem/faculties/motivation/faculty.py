"""The motivation faculty, which values outcomes, engages a goal, and pursues it until it is reached or abandoned."""

import functools
from typing import ClassVar, NamedTuple, override

import jax
import jax.numpy as jnp
from jax import Array

from gemjax.agents.gem.faculties.motivation.dopamine import Predictor, compute_acetylcholine, compute_dopamine
from gemjax.agents.gem.faculties.motivation.gating import Gate, Outlook, Search
from gemjax.agents.gem.faculties.motivation.state import MotivationOutput, MotivationState, PursuitState
from gemjax.agents.gem.faculties.motivation.values import Cues, Valuer
from gemjax.agents.gem.faculty import Faculty, Inputs
from gemjax.agents.interface import Segment
from gemjax.modules.controller import Controller
from gemjax.modules.distributions import Categorical
from gemjax.modules.layers import Features
from gemjax.modules.recurrence import apply_masked, clear_by_mask, select_by_mask
from gemjax.runtime.errors import InputError
from gemjax.settings.base import build_from_settings
from gemjax.settings.task_spec import CHOICE_ENTRY_SCALES, TaskSpec

NOVELTY_THRESHOLD = 0.5
"""The interest above which a goal counts as novel, so that its effort limit is `curious_patience`."""

VETOED_LOGIT = -50.0
"""The logit of every action except the no-op while the agent is deciding."""


class _StepSignals(NamedTuple):
    """One step's observation entries, and the events that follow from them and from the previous `PursuitState`.

    Attributes:
        cue: `[B, F]` The cue in view.
        drives: `[B, U]` The drives.
        outcomes: `[B, U + 1]` The outcomes received, followed by the aversive outcome.
        effort: `[B]` The effort of this step.
        is_at_site: `[B]` Whether the agent is where an outcome is available.
        has_outcome: `[B]` Whether any outcome was received, including the aversive one.
        has_cue_changed: `[B]` Whether `cue` differs from the previous step's.
        is_cue_onset: `[B]` Whether `cue` has changed and is not all zeros.
        was_engaged: `[B]` Whether a goal was engaged before this step.
    """

    cue: Array
    drives: Array
    outcomes: Array
    effort: Array
    is_at_site: Array
    has_outcome: Array
    has_cue_changed: Array
    is_cue_onset: Array
    was_engaged: Array


class MotivationFaculty(Faculty):
    """Computes the value of outcomes from the current drives, and selects the goal to pursue.

    It is based on the BOA model of the `emer/axon` project. Local rules learn the outcomes of each cue (`Valuer`) and
    the timing of rewards (`Predictor`). A goal ends when an outcome arrives, or is abandoned when its dopamine dips
    sum to more than `disappointment`.

    Without the gate, any cue that appears becomes the goal, and a change of cue abandons the previous goal.

    With the gate, an option becomes the goal only if `Gate` engages it, and is abandoned when its effort exceeds
    `patience`. The actor is rewarded for reaching the goal, and its inputs do not identify the goal's cue. A second
    network, the habit, learns by gradient descent to imitate the agent's actions from the cues.

    docs/explanation/motivation.md has the equations and the limits.
    """

    logged: ClassVar = ("dopamine", "gave_up", "deciding")
    needs: ClassVar = (
        "a task with the senses fovea, drives, outcomes and effort, as in the presets choice_maze and hunger"
    )

    @property
    def valuer(self) -> Valuer:
        """The rules for cue values. The lesion `novelty` sets their `curiosity` to zero."""
        is_novelty_intact = "novelty" not in self.lesions
        return build_from_settings(Valuer, self.settings, curiosity=self.settings.curiosity * is_novelty_intact)

    @property
    def predictor(self) -> Predictor:
        """The predictor of when a reward is due."""
        return build_from_settings(Predictor, self.settings.predictor, actions=self.spec.action_size)

    @override
    def setup(self) -> None:
        self.habit = Controller(self.spec.action_size, width=self.width)

    @override
    def applies(self, spec: TaskSpec) -> bool:
        return spec.has_drives

    @override
    def initial_state(self, batch: int) -> MotivationState:
        has_gate = self.settings.gate.enabled
        if has_gate and not self.spec.has_choice:
            raise InputError(
                "agent.motivation.gate.enabled: this needs a task with discrete actions and the sense `choice`, "
                "as in the preset choice_maze. Set it to false."
            )
        entry_sizes = dict(self.spec.entry_sizes)
        cue_count = entry_sizes["fovea"]
        zeros = jnp.zeros(batch)
        no_cue = jnp.zeros((batch, cue_count))
        pursuit = PursuitState(
            goal=no_cue,
            effort=zeros,
            dopamine_dip_sum=zeros,
            cue=no_cue,
            is_at_site=zeros > 0,
            wait=self.predictor.create_wait_state(batch),
            search=Search.create_initial(batch, cue_count) if has_gate else None,
        )
        if self.lifetime is None or "experience" in self.lesions:
            return MotivationState(
                pursuit=pursuit,
                cues=Cues.create_initial(batch, cue_count, entry_sizes["drives"]),
                due_probability=pursuit.wait.situation_step_counts,  # All zeros, in the shape of the table.
                outlook=Outlook.create_initial(batch, cue_count) if has_gate else None,
            )
        lifetime_state = self.learned(batch, None)
        return lifetime_state.replace(pursuit=pursuit, cues=lifetime_state.cues.weighted(-1))

    @override
    def reset(self, state: MotivationState, first: Array) -> MotivationState:
        return state.replace(pursuit=clear_by_mask(state.pursuit, first))

    @override
    def lasting(self, state: MotivationState) -> MotivationState:
        # The result is averaged over environments, and `initial_state` then divides by the mean experience.
        return state.replace(pursuit=None, cues=state.cues.weighted(1))

    @override
    def step(self, state: MotivationState, inputs: Inputs) -> tuple[MotivationState, MotivationOutput]:
        previous_pursuit = state.pursuit
        signals = self._read_signals(previous_pursuit, inputs)
        state, outcome_value, activity = self._update_pursuit(state, signals, inputs.action)
        output = MotivationOutput(
            value=outcome_value,
            actor_reward=outcome_value,
            activity=activity,
            cue_value_function=functools.partial(self.valuer.promise, state.cues, drives=signals.drives),
        )

        if previous_pursuit.search is None:
            # Without the gate, a cue becomes the goal at its onset, unless an outcome arrives with it.
            goal = select_by_mask(signals.is_cue_onset & ~signals.has_outcome, signals.cue, state.pursuit.goal)
            return state.replace(pursuit=state.pursuit.replace(goal=goal)), output

        abandoned_goal = (previous_pursuit.goal > 0) & activity["gave_up"][:, None]
        search = previous_pursuit.search.without(abandoned_goal)
        state, intent, gate_activity = self._choose_goal(state, search, signals, self._get_sense(inputs, "choice"))
        is_deciding = gate_activity["deciding"]

        # A positive value rewards the actor only at the goal. A negative value always counts.
        is_at_goal = (previous_pursuit.goal == signals.cue).all(-1) & signals.was_engaged
        goal_reward = jnp.where(is_at_goal, outcome_value, jnp.minimum(outcome_value, 0))
        actor_reward = goal_reward + self.settings.gate.exploration * is_deciding
        return state, output.replace(
            intent=intent, is_deciding=is_deciding, actor_reward=actor_reward, activity=activity | gate_activity
        )

    @override
    def conclude(self, state: MotivationState, inputs: Inputs, ended: Array) -> tuple[MotivationState, Array, Array]:
        def run_final_step(ended_state: MotivationState, final_inputs: Inputs) -> tuple[MotivationState, Array, Array]:
            next_state, output = self.step(ended_state, final_inputs)
            assert output.actor_reward is not None
            return next_state, output.actor_reward, output.value

        batch_size = len(ended)
        default_result = (state, jnp.zeros(batch_size), jnp.zeros(batch_size))
        return apply_masked(ended, run_final_step, (state, inputs), default_result)

    @override
    def stored(self, output: MotivationOutput) -> MotivationOutput:
        return MotivationOutput(
            value=output.value, intent=output.intent, is_deciding=output.is_deciding, is_replayed=True
        )

    @override
    def read(self, output: MotivationOutput) -> dict[str, Array]:
        return {} if output.intent is None else {"intent": output.intent}

    @override
    def activity(self, output: MotivationOutput) -> dict[str, Array]:
        return output.activity

    @override
    def felt(self, output: MotivationOutput) -> Array:
        return output.value

    @override
    def bonus(self, output: MotivationOutput) -> Array | None:
        return output.actor_reward

    @override
    def lesion_names(self) -> list[str]:
        names = ["drives", "novelty", "experience"]
        if self.settings.gate.enabled:
            names += ["gate", "habit"]
        return names

    @override
    def focus(self, features: Features) -> Features:
        if not self.settings.gate.enabled:
            return features
        # With the gate, the controller reads its location and the status of the goal, but not the cues.
        return Features({name: features.blocks[name] for name in ("location", "intent")})

    @override
    def bias(self, output: MotivationOutput, features: Features, logits: Array) -> Array:
        if output.intent is None:
            return logits
        habit_log_probs = jax.nn.log_softmax(self._compute_habit_policy(features).logits)
        if output.is_replayed:
            # Only the imitation loss in `policy_losses` trains the habit. PPO's loss must not.
            habit_log_probs = jax.lax.stop_gradient(habit_log_probs)
        if "gate" in self.lesions:
            return habit_log_probs
        is_habit_intact = "habit" not in self.lesions
        habit_gain = self.settings.gate.habit * is_habit_intact
        return logits + habit_gain * habit_log_probs

    @override
    def veto(self, output: MotivationOutput, logits: Array) -> Array:
        if output.is_deciding is None or "gate" in self.lesions:
            return logits
        # While deciding, the agent takes the task's last action, which must be a no-op. These logits are constant, so
        # such a step gives no policy gradient.
        no_op_logits = jnp.full(logits.shape[-1], VETOED_LOGIT).at[-1].set(0)
        return jnp.where(output.is_deciding[..., None], no_op_logits, logits)

    @override
    def policy_losses(self, output: MotivationOutput, features: Features, segment: Segment) -> dict[str, Array]:
        if output.is_deciding is None:
            return {}
        imitation_loss = -self._compute_habit_policy(features).log_prob(segment.action)
        return {"habit": imitation_loss * ~output.is_deciding}

    def _get_sense(self, inputs: Inputs, name: str) -> Array:
        """Return the observation entry `name`, as `[B, size]`. Under the lesion `drives`, that entry is all zeros."""
        entry = inputs.observation[:, self.spec.get_entry_slice(name)]
        if name == "drives" and "drives" in self.lesions:
            return jnp.zeros_like(entry)
        return entry

    def _read_signals(self, previous_pursuit: PursuitState, inputs: Inputs) -> _StepSignals:
        cue = self._get_sense(inputs, "fovea")
        outcomes = self._get_sense(inputs, "outcomes")
        has_cue_changed = (cue != previous_pursuit.cue).any(-1)
        return _StepSignals(
            cue=cue,
            drives=self._get_sense(inputs, "drives"),
            outcomes=outcomes,
            effort=self._get_sense(inputs, "effort")[:, 0],
            is_at_site=self._get_sense(inputs, "site").any(-1),
            has_outcome=outcomes.any(-1),
            has_cue_changed=has_cue_changed,
            is_cue_onset=has_cue_changed & cue.any(-1),
            was_engaged=previous_pursuit.goal.any(-1),
        )

    def _update_pursuit(
        self, state: MotivationState, signals: _StepSignals, action: Array
    ) -> tuple[MotivationState, Array, dict[str, Array]]:
        """Value this step's outcomes, end the goal if it is reached or abandoned, and learn from the result.

        Args:
            state: The state before this step.
            signals: This step's observation entries and events.
            action: `[B, A]` The last action, one-hot.

        Returns:
            The updated state, the value `[B]` of the outcomes, and the signals to record.
        """
        pursuit = state.pursuit
        has_gate = pursuit.search is not None
        # With the gate, effort restarts at each new option until one is engaged. Without it, effort accumulates until
        # a goal ends.
        is_new_option = signals.has_cue_changed & ~signals.was_engaged & has_gate
        effort = pursuit.effort * ~is_new_option + signals.effort

        is_onset = signals.is_cue_onset | (signals.is_at_site & ~pursuit.is_at_site)
        wait, situation = self.predictor.step(pursuit.wait, is_onset, signals.is_at_site, action, signals.was_engaged)
        due_probability = (state.due_probability * situation).sum(-1)

        outcome_value, expected_value = self._compute_outcome_values(state, signals, effort)
        cue_and_goal = jnp.stack([signals.cue, pursuit.goal], 1)
        cue_value, goal_value = self.valuer.promise(state.cues, cue_and_goal, signals.drives).T
        reward_prediction = due_probability * jnp.maximum(expected_value, 0)
        has_gated_goal = signals.was_engaged & has_gate
        acetylcholine = compute_acetylcholine(
            signals.is_cue_onset, signals.has_outcome, has_gated_goal, self.settings.damping
        )
        dopamine = compute_dopamine(signals.has_outcome, outcome_value, acetylcholine, cue_value, reward_prediction)

        # Unlike `expected_value`, `goal_value` includes novelty, so a novel goal with no outcome is also abandoned.
        dopamine_dip_sum = pursuit.dopamine_dip_sum + due_probability * jnp.maximum(goal_value, 0)
        is_abandoned = self._detect_abandonment(state, signals, effort, dopamine_dip_sum)

        # An outcome is credited to the cue in view. An abandoned goal is credited with no outcome.
        credited_cue = select_by_mask(signals.has_outcome, signals.cue, pursuit.goal * is_abandoned[:, None])
        cues = self.valuer.learn(state.cues, credited_cue, signals.outcomes, effort)
        is_goal_rewarded = signals.was_engaged & signals.outcomes[:, :-1].any(-1)
        due_table = self.predictor.learn(state.due_probability, wait, situation, is_goal_rewarded)

        has_goal_ended = signals.has_outcome | is_abandoned
        next_pursuit = PursuitState(
            goal=clear_by_mask(pursuit.goal, has_goal_ended),
            effort=clear_by_mask(effort, has_goal_ended),
            dopamine_dip_sum=clear_by_mask(dopamine_dip_sum, has_goal_ended),
            cue=signals.cue,
            is_at_site=signals.is_at_site,
            wait=wait.replace(situation_step_counts=clear_by_mask(wait.situation_step_counts, has_goal_ended)),
            search=pursuit.search,
        )
        activity = {
            "acetylcholine": acetylcholine,
            "dopamine": dopamine,
            "prediction": reward_prediction,
            "cue_value": cue_value,
            "gave_up": is_abandoned,
        }
        return state.replace(pursuit=next_pursuit, cues=cues, due_probability=due_table), outcome_value, activity

    def _compute_outcome_values(
        self, state: MotivationState, signals: _StepSignals, effort: Array
    ) -> tuple[Array, Array]:
        """Return the values `[B]` of the received outcomes, less the aversive one, and of the goal's expected ones."""
        received_outcomes = signals.outcomes[:, :-1]
        aversive_outcome = signals.outcomes[:, -1]
        expected_outcomes = self.valuer.expected(state.cues, state.pursuit.goal)[:, :-2]
        stacked_outcomes = jnp.stack([received_outcomes, expected_outcomes], 1)
        values = self.valuer.relish(state.cues, stacked_outcomes, signals.drives, effort[:, None])
        received_value, expected_value = values.T
        return received_value - aversive_outcome, expected_value

    def _detect_abandonment(
        self, state: MotivationState, signals: _StepSignals, effort: Array, dopamine_dip_sum: Array
    ) -> Array:
        """Return a mask `[B]` of the environments that abandon their goal on this step."""
        settings = self.settings
        is_disappointed = dopamine_dip_sum > settings.disappointment
        is_goal_novel = (state.pursuit.goal * state.cues.interest).sum(-1) > NOVELTY_THRESHOLD
        max_effort = jnp.where(is_goal_novel, settings.curious_patience, settings.patience)
        has_gate = state.pursuit.search is not None
        has_goal_expired = effort > max_effort if has_gate else signals.has_cue_changed
        return signals.was_engaged & ~signals.has_outcome & (is_disappointed | has_goal_expired)

    def _choose_goal(
        self, state: MotivationState, search: Search, signals: _StepSignals, choice: Array
    ) -> tuple[MotivationState, Array, dict[str, Array]]:
        """Apply the gate to the option in view, wherever there is no goal and no outcome on this step.

        Args:
            state: The state after `_update_pursuit`.
            search: The search, restarted wherever a goal has just been abandoned.
            signals: This step's observation entries and events.
            choice: `[B, 2]` The observation entry `choice`: the scaled numbers of options and of remaining steps.

        Returns:
            The updated state, `MotivationOutput.intent`, and the gate's signals to record.
        """
        assert state.outlook is not None
        pursuit = state.pursuit
        gate = build_from_settings(Gate, self.settings.gate, rate=self.settings.rate)
        cue_values = self.valuer.promise(state.cues, None, signals.drives)
        option_count, remaining_steps = jnp.round(choice * CHOICE_ENTRY_SCALES).T
        can_choose = ~pursuit.goal.any(-1) & ~signals.has_outcome
        option = (pursuit.cue > 0) & can_choose[:, None]
        search, outlook, decision = gate.weigh(search, state.outlook, option, cue_values, option_count, remaining_steps)

        goal = select_by_mask(decision.engage, pursuit.cue, pursuit.goal)
        is_engaged = goal.any(-1)
        is_goal_in_view = (goal * pursuit.cue).any(-1)
        goal_value = (goal * cue_values).sum(-1)
        intent = jnp.stack([~is_engaged, is_goal_in_view, goal_value, search.held * ~is_engaged], -1)

        state = state.replace(pursuit=pursuit.replace(goal=goal, search=search), outlook=outlook)
        gate_activity = vars(decision) | {"engaged": is_engaged, "held": search.held}
        return state, intent, gate_activity

    def _compute_habit_policy(self, features: Features) -> Categorical:
        """Return the habit's policy, which reads every feature except `intent` and so cannot depend on the goal."""
        habit_features = Features({name: block for name, block in features.blocks.items() if name != "intent"})
        policy, _ = self.habit(habit_features)
        assert isinstance(policy, Categorical)
        return policy
