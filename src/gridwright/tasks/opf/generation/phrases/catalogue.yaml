# Model-written templates for the catalogue's entries. phrasebook.py explains the notation.
# A problem's rule names it. Any other entry's rule is a sentence that introduces it. Sentences from the rule that ends
# in `.more` are then added until every parameter is stated, and one from `.aside` may follow.

add: |
  [Add|Include|Introduce|Incorporate|Also count|Append]
  [Extend|Augment|Supplement] the [objective|objective function|cost function] with
  [Add to|Include in] the [objective|objective function|total cost]
  [On top of|Besides|In addition to|Alongside] the [generation|fuel|usual] cost, [include|add|minimize|count]
  The [objective|cost function] [also has|should include|is extended by|gains|must contain|is the generation cost plus]
  [Change|Modify|Alter] the objective [by adding|to include|so that it also has]
  ! The thing to be minimised picks up
  ! Tack on
require: |
  [Add|Include|Introduce|Impose|Enforce|Incorporate|Apply]
  [Extend|Augment] the [model|formulation|problem|constraints] with
  The [model|dispatch|formulation|solution] [must respect|also has|should include|is subject to]
  ! The operator insists on
  ! Tack on
weight: "[weight|coefficient|weighting factor|penalty factor|penalty coefficient|penalty weight|multiplier]"
beta: "[beta|beta|β|lambda|w|alpha]"
opf: "[OPF|OPF|optimal power flow|Optimal Power Flow|optimal power flow problem|OPF problem|OPF model|optimal power flow study]"
pu: "[ p.u.| p.u.| pu| per unit|]"

ACOPF: |
  [an|the|a full|a standard] AC <opf>
  [an|the] [ACOPF|AC-OPF|ACOPF problem]
  an AC optimal power flow [(ACOPF)|(AC OPF)|(OPF)]
  an alternating-current <opf>
  an <opf>
DCOPF: |
  [a|the|a linear] DC <opf>
  [a|the] [DCOPF|DC-OPF|DCOPF problem|DCOPF model]
  a DC optimal power flow [(DCOPF)|(DC OPF)]
  an <opf> [in|under|with] the [lossless |linear |]DC approximation
  a DC <opf> [rather than|instead of|in place of] the [AC one|ACOPF|full AC model]
DCOPF.aside: |
  [Ignore|Neglect] reactive power and [losses|voltage magnitudes].
  [As usual in DC|In this linear model], [voltages are all 1.0 p.u.|flows depend on the angles alone.|there are no losses.]
  ! Only real power matters in it.
economic_dispatch: |
  [an|a classic|a plain|a copper-plate] economic dispatch[ (ED)| problem||]
  an economic dispatch [with no network|that ignores the network|without line limits]
economic_dispatch.aside: |
  [Only|Just] the power balance and the generator limits apply.
  ! Pretend that the grid is one big busbar.
multi_period: |
  [a multi-period <opf>|an <opf> over several linked hours] {network}[, with every generator on|]
multi_period.more: |
  <load_profile>
  [No generator may ramp by more than|Each unit's output may change by at most|The ramp limit is] {ramp_up_MW} MW from one hour to the next.
  ! <load_profile>
  ! Between hours, units move {ramp_up_MW} MW at the most.
load_profile: |
  [Hour by hour, all loads are multiplied by|The hourly load factors are|Demand follows the profile] {load_profile}.
  ! Loads take the multiples {load_profile} in turn.
unit_commitment: |
  [a unit commitment|a commitment problem that decides which units run|a UC problem] {network}
unit_commitment.more: |
  <load_profile>
  [Starting any unit costs|Every start-up costs|The start-up cost is] ${startup_cost}.
  The generation at {initial_periods_on:buses} has been off for {initial_periods_on:hours} hours, and the rest has long been on.
  [A unit that starts must stay on for|The minimum up time is] {min_up_periods} hours.
  ! <load_profile>
  ! Firing up a machine is billed at ${startup_cost}.
  ! Only {initial_periods_on:buses} starts cold, after {initial_periods_on:hours} hours at rest.
  ! Once lit, a machine burns for {min_up_periods} hours or more.
transmission_switching: |
  [an optimal transmission switching problem|a DC OPF with line switching|a topology optimisation by line switching]
transmission_switching.more: |
  At most {max_open} of {switchable:branches} may be opened.
  [The switchable ones are|The candidates are] {switchable:branches}.
  [Open no more than|The switching budget is] {max_open}.
  ! Of {switchable:branches}, you may drop up to {max_open}.
load_shedding: |
  [an optimal load shedding problem|an OPF that may shed load|an OPF with load curtailment] {network}
load_shedding.more: |
  [Lost load is valued at|Interrupting customers costs|The value of lost load is] {value_of_lost_load:$/MWh}, and 10000 $/MWh elsewhere.
  [No bus may lose more than|Shedding at a bus is capped at] {max_fraction:%} of its load.
  ! Compensation for a cut is {value_of_lost_load:$/MWh}, with the default elsewhere.
  ! Never cut over {max_fraction:%} of a bus's demand.

angle_difference_penalty: |
  <add> <angle_penalty>[ <angle_why>|].
  <add> <angle_penalty>, [with|using] a <weight> of {beta}.
  <add> <angle_penalty>[ with| where|,] <beta> = {beta}.
  <angle_why>, <add> <angle_penalty> [weighted by|with <weight>|scaled by] {beta}.
  [Penalize|Penalise|Discourage] [large |squared |][phase |voltage |]angle differences [across|on|over] [all |the |][lines|branches][ quadratically| in the objective|].
  <add> {beta} times the sum of squared [phase |]angle differences over [all|the in-service] [branches|lines].
  <add> the term <beta> * [sum((theta_i - theta_j)^2)|Σ(θ_f − θ_t)²|sum of (Va_from - Va_to)^2] over the branches.
  ! <add> a charge of {beta} for each squared radian between the two ends of a branch.
  ! Wide angles between neighbouring buses should cost something, as a sum of squares.
angle_penalty: |
  a [quadratic |]penalty [on|for] [the |squared |the squared ][phase |voltage |bus |]angle differences[ across all branches| between connected buses| along the lines|, in radians,|]
  [an angle difference|a phase angle difference|an angle-spread|a quadratic angle difference] [penalty|penalty term|cost|regularization term]
angle_why: |
  [to improve stability|to keep angles close together|to relieve stress on the lines|to spread the flows more evenly]
angle_difference_penalty.more: |
  <its_weight>
  ! <its_weight>
its_weight: |
  [Its|The] <weight> [<beta> |]is [set to |]{beta}.
  [Use|Take|Set|Choose] <beta> = {beta}[ as the <weight>|].
  [Use|Apply] a <weight> of {beta}.
  Set the <weight> [<beta> |]to {beta}.
  ! Multiply that sum by {beta}.
angle_difference_penalty.aside: |
  [Angles are in radians.|The sum runs over every branch in service.|This trades a little cost for smaller angles.]
  ! Lines that are switched out do not count.
voltage_deviation_penalty: |
  <add> <voltage_penalty>[ <voltage_why>|].
  <add> <voltage_penalty>, [with|using] a <weight> of {beta}[ and a <reference> of {Vref}<pu>|].
  <add> a [quadratic |]penalty on [the deviation of every bus voltage|voltage magnitude deviations|how far the voltages stray] from [a <reference> of |]{Vref}<pu>[, with <weight> {beta}|, where <beta> = {beta}|].
  <voltage_why>, <add> <voltage_penalty> with [Vref|V_ref] = {Vref} and <beta> = {beta}.
  [Penalize|Penalise|Discourage] [squared |]voltage deviations from {Vref}<pu>[ at all buses|][ with a <weight> of {beta}|].
  <add> the term <beta> * [sum((Vm - Vref)^2)|Σ(V_i − V_ref)²|sum of (V - {Vref})^2] over all buses.
  ! <add> a charge of {beta} on each bus's squared distance from {Vref}<pu>.
  ! Voltages that wander should cost something, as a sum of squares.
voltage_penalty: |
  a [quadratic |]voltage [magnitude |]deviation [penalty|penalty term|cost]
  a penalty on [squared |]voltage deviations[ at all buses|]
voltage_why: |
  [to flatten the voltage profile|to improve voltage quality|to hold voltages near their target]
reference: "[reference|reference voltage|target|target voltage|set point|reference value]"
voltage_deviation_penalty.more: |
  <its_weight>
  The <reference> is {Vref}<pu>.
  [Use|Take|Set] [Vref|V_ref] = {Vref}<pu>[ and <beta> = {beta}|].
  ! <its_weight>
  ! Aim for {Vref}<pu> everywhere.
voltage_deviation_penalty.aside: |
  [The sum runs over all buses.|The hard voltage limits still apply.|This trades a little cost for better voltages.]
  ! Load buses and generator buses count alike.
reactive_power_generation_cost: |
  <add> <reactive_cost>.
  <add> <reactive_cost>, with [coefficients|quadratic coefficients|c_Q|cost factors] [of |= |]{c_Q:generators}.
  <add> the term [sum(c_Q * Qg^2)|Σ c_g·Q_g²] [for|over] the generators' reactive output.
  [Reactive power is not free|Generators are paid for reactive support|Reactive output is priced too]: its cost is quadratic.
  ! <add> a bill that grows with the square of each machine's vars.
reactive_cost: |
  a quadratic [cost|charge|penalty] [on|for] [reactive generation|reactive power|the generators' reactive output|reactive power production]
  a [quadratic |]reactive power [generation |]cost[ that is quadratic in Qg| on the square of each unit's output|]
reactive_power_generation_cost.more: |
  [The|Its] [cost |quadratic |][coefficients are|coefficient is] {c_Q:generators}.
  [Use|Take|Set] [c_Q =|coefficients of|these coefficients:] {c_Q:generators}.
  [Reactive power is|Qg is|Q is measured] in {q_unit}[ in this term|].
  ! The going rate is {c_Q:generators}.
  ! Square the output in {q_unit}.
regulation_up_requirement: |
  <require> a <regulation> [requirement|constraint][ <reserve_why>|].
  <require> a [system-wide |total |]<regulation> requirement of {R_RU_MW} MW.
  [Require|Hold|Keep|Procure|Schedule] [at least |no less than |a total of |]{R_RU_MW} MW of <regulation>[, with at most {RUmax_MW} MW from any one generator|].
  [Co-optimize|Schedule|Clear] energy and <regulation> together.
  The [system|operator|grid] [needs|must carry|requires] {R_RU_MW} MW of <regulation>[ <reserve_why>|].
  ! <require> {R_RU_MW} MW being set aside as <regulation>.
regulation: "[regulation-up reserve|regulation up reserve|upward regulation reserve|regulation-up capacity|up-regulation reserve|regulation-up (RU) reserve]"
reserve_why: "[to follow swings in load|for frequency control|for reliability|to cover the unexpected]"
regulation_up_requirement.more: |
  [The total|Together the units|The generators] must [provide|reach|offer] [at least |]{R_RU_MW} MW[ of it|].
  The [system |total |]requirement [is|R_RU is|is set to] {R_RU_MW} MW[, and each unit's limit is {RUmax_MW} MW|].
  [Each|Every|A single] [generator|unit] [may|can] [give|provide|contribute|hold] [at most|up to|no more than] {RUmax_MW} MW[, and the total must be at least {R_RU_MW} MW|].
  The [cap|maximum reserve|reserve limit|reserve capacity] [per|for each|of each] [generator|unit] is {RUmax_MW} MW.
  <reserve_zone>
  ! All told, {R_RU_MW} MW are wanted.
  ! Nobody chips in over {RUmax_MW} MW.
  ! <reserve_zone>
reserve_zone: |
  [It must come from|Count only] the generators at {buses:buses}.
  ! Just {buses:buses} can take part.
regulation_up_requirement.aside: |
  <reserve_aside>
reserve_aside: |
  [A unit's output plus its reserve|Dispatch and reserve together] [may not exceed|must fit under] its [maximum output|Pmax|capacity].
  [Add|Introduce] a [non-negative |]reserve variable for each generator.
  The reserve [has no cost|is free|comes out of each unit's headroom].
  ! Whatever is held back cannot be sold as energy.
spinning_reserve_requirement: |
  <require> a <spinning> [requirement|constraint][ <reserve_why>|].
  <require> a [system-wide |total |]<spinning> requirement of {R_SP_MW} MW.
  [Require|Hold|Keep|Procure|Schedule] [at least |no less than |a total of |]{R_SP_MW} MW of <spinning>[, with at most {SPmax_MW} MW from any one generator|].
  [Co-optimize|Schedule|Clear] energy and <spinning> together.
  The [system|operator|grid] [needs|must carry|requires] {R_SP_MW} MW of <spinning>[ <reserve_why>|].
  ! <require> {R_SP_MW} MW being set aside as <spinning>.
spinning: "[spinning reserve|spinning reserve|spinning reserve capacity|synchronized spinning reserve|spinning (SP) reserve]"
spinning_reserve_requirement.more: |
  [The total|Together the units|The generators] must [provide|reach|offer] [at least |]{R_SP_MW} MW[ of it|].
  The [system |total |]requirement [is|R_SP is|is set to] {R_SP_MW} MW[, and each unit's limit is {SPmax_MW} MW|].
  [Each|Every|A single] [generator|unit] [may|can] [give|provide|contribute|hold] [at most|up to|no more than] {SPmax_MW} MW[, and the total must be at least {R_SP_MW} MW|].
  The [cap|maximum reserve|reserve limit|reserve capacity] [per|for each|of each] [generator|unit] is {SPmax_MW} MW.
  <reserve_zone>
  ! All told, {R_SP_MW} MW are wanted.
  ! Nobody chips in over {SPmax_MW} MW.
  ! <reserve_zone>
spinning_reserve_requirement.aside: |
  <reserve_aside>
both_reserves: |
  The spinning reserve comes on top of the regulation that is required of the same generators, and spare regulation counts towards it.
N1_contingency_constraints: |
  <require> [preventive |]N-1 [security|contingency|line outage] constraints.
  [The dispatch must be|Make it] N-1 secure[, with no redispatch after an outage|].
  Flows must stay within their limits after the loss of any one [branch|line][, by line outage distribution factors|].
  ! No single line trip may overload another.
N1_contingency_constraints.more: |
  [The outages to study are those of|Consider only the loss of|The contingency list is] {contingencies:branches}.
  After an outage, flows may reach {rating_factor:%} of their normal ratings.
  ! Only {contingencies:branches} can trip.
  ! Emergency ratings are {rating_factor:%} of the normal ones.
N1_security_AC: |
  [Enforce AC N-1 security|All AC limits must also hold] for the outage of {contingencies:branches}, with generator voltages held and the reference bus taking up the losses.
  ! The full AC solution has to survive losing {contingencies:branches}.
N1_security_AC.more: |
  [Other generators may move by up to|Corrective redispatch is limited to] {corrective_MW} MW after the outage.
  ! Afterwards each unit has {corrective_MW} MW of leeway.

real_power_redispatch_cost: |
  <add> a [redispatch cost|charge for redispatch|cost for leaving the schedule in the case data].
real_power_redispatch_cost.more: |
  Each generator pays {up_cost} $/MWh for output above its schedule, and {down_cost} $/MWh for output below it.
  [Moving down costs|The downward price is] {down_cost} $/MWh, and [moving up|the upward one] {up_cost} $/MWh.
  ! Increments are billed {up_cost} $/MWh and decrements {down_cost} $/MWh.
real_power_procurement_cost: |
  [Active power may be bought from outside for|Neighbouring systems offer real power for|Imports cost] {price:$/MWh}.
  ! A trader will sell us energy for {price:$/MWh}.
real_power_procurement_cost.more: |
  [Buy up to|Purchases are capped at] {max_MW} MW a bus.
  ! Each delivery point takes {max_MW} MW at the most.
reactive_power_procurement_cost: |
  <add> a [procurement cost|payment] of {price} $/MVArh for the reactive power that line charging supplies.
real_power_reserve_cost: |
  <add> a [reserve cost|capacity payment] of {spinning_price} $/MWh on all spinning reserve that is held.
  <add> a [reserve cost|capacity payment] of {regulation_up_price} $/MWh on all regulation-up reserve that is held.
reactive_reserve_insufficiency_cost: |
  [To keep reactive reserve in hand,|Reactive reserve is short, so] credit the objective with {price} $/MVArh for each generator's margin below its upper reactive limit.
  ! Unused reactive headroom earns {price} $/MVArh.
system_congestion_cost: |
  <add> a [congestion cost|penalty on congestion] of {price} $/h times the mean ratio of flow to rating over the rated branches.
voltage_stability_margin_cost: |
  <add> a [voltage stability cost|penalty on nearness to voltage collapse] of {price} $/h times the largest L-index.
active_power_loss_cost: |
  <add> a [charge|cost|price] of {price} $/MWh on [active power losses|the real power that the network loses|transmission losses].
environmental_emission_cost: |
  <add> [an emission cost|a carbon price|a CO2 charge] of {price} $/t.
environmental_emission_cost.more: |
  [Generators emit|The emission rates are] {linear:t/MWh}, and nothing elsewhere.
  ! Only these stacks pollute: {linear:t/MWh}.
negative_transfer_capability_cost: |
  [Reward transfer capability:|We also want to know how much more can be delivered:] let extra load grow at {sinks:buses}, with a share of 1 each, and credit the objective with {price} $/MWh for it.
  ! Any further power that reaches {sinks:buses}, at a share of 1 each, is worth {price} $/MWh as transfer capability.
negative_social_welfare_cost: |
  [Maximise social welfare, which is consumers' benefit less the generation cost.|Let demand respond to price, and subtract consumers' benefit from the generation cost.]
  ! Buyers bid too, so the aim is the greatest welfare.
negative_social_welfare_cost.more: |
  [Consumption is worth|The benefit is] {benefit:$/MWh}.
  The benefit has a saturation term of {saturation} $/MW²h times the square of consumption.
  Flexible demand may range from {min_fraction:%} to {max_fraction:%} of its bus's load.
  Flexible demand may fall to {min_fraction:%} of its bus's load.
  ! A bidder takes no less than {min_fraction:%} of the usual load.
  ! The bids are {benefit:$/MWh}.
  ! Appetite fades, by a saturation of {saturation} $/MW²h.
  ! A bidder takes between {min_fraction:%} and {max_fraction:%} of the usual load.
line_overload_penalty: |
  [Branches may exceed their ratings|Treat the flow limits as soft, so that branches may be overloaded], at a penalty of {price} $/MVAh.
  ! Running a line past its rating is allowed, for a fine of {price} $/MVAh.
line_overload_penalty.more: |
  [No overload may pass|Overloads are capped at] {max_fraction:%}.
  ! The excess stops at {max_fraction:%}.
chance_constraint: |
  [Each bus's demand has|Load forecasts are uncertain: each bus has] an independent normal error, with a standard deviation of {sigma_fraction:%} of its load, so use chance constraints.
  ! Loads are Gaussian, with a sigma of {sigma_fraction:%}, and limits need only hold in probability.
chance_constraint.more: |
  [Each limit may be broken with a probability of at most|The violation probability is] {epsilon}.
  ! We accept a risk of {epsilon} on each.
robust_constraint: |
  [All limits must hold|Make the dispatch robust, so that it stays feasible] when each bus's demand is off by up to {deviation_fraction:%} either way.
  ! Plan for the worst case of loads that miss their forecast by {deviation_fraction:%}.
robust_constraint.more: |
  [The uncertainty budget is|Use a budget of] {budget} buses.
  ! No more than {budget} buses miss at once.
frequency_stability_constraint: |
  [After the loss of any one generator,|For frequency stability, whichever generator trips,] the rate of change of frequency must stay within {max_rocof_Hz_per_s} Hz/s.
  ! RoCoF on a unit trip is capped at {max_rocof_Hz_per_s} Hz/s.
frequency_stability_constraint.more: |
  [The system runs at|The nominal frequency is] {nominal_Hz} Hz.
  Every unit has an inertia constant of {inertia_s} s on its maximum output.
  ! This is a {nominal_Hz} Hz grid.
  ! Its machines all have H = {inertia_s} s.
reserve_limit_constraint: |
  [Reserve limits keep each generator to|The reserves on hand let each generator move] at most {up_MW} MW above and {down_MW} MW below its schedule in the case data.
  ! From its scheduled point a unit has reserves to go {up_MW} MW up or {down_MW} MW down.
voltage_stability_constraint: |
  [For voltage stability, keep|To stay clear of voltage collapse, hold] the L-index of every bus without a generator at or below {L_max}.
  ! No load bus may have an L-index over {L_max}.

network.ac: "[on the full AC network|with AC power flow]"
network.dc: "[on the DC network model|with DC power flow]"
network.none: "[with no network model|on a copper plate]"
generators.all: "[ for every generator| for all units| for each generator]"
generators.rows: "[ for the generators in order| in the order of the generator table|, one for each generator||]"
generators.some: "[, and the other generators pay nothing|, and zero for the rest||]"
