# Model-written templates for changes to a case's data. phrasebook.py explains the notation.

# What each parameter is called, its symbols and its unit.
PD: |
  [active|real] [power |][demand|load]
  [active|real] power [demand|load|consumption]
  [MW load|MW demand|active load|load|demand]
QD: |
  reactive [power |][demand|load]
  [reactive power consumption|MVAr load|MVAr demand|var demand]
BS: |
  [shunt susceptance|shunt susceptance|shunt capacitor rating|shunt compensation|capacitor bank size|bus shunt susceptance]
VMAX: |
  [maximum|upper|max] voltage [limit|magnitude|bound|magnitude limit]
  [maximum voltage|voltage ceiling|voltage upper limit|voltage upper bound|highest allowed voltage|maximum allowable voltage]
VMIN: |
  [minimum|lower|min] voltage [limit|magnitude|bound|magnitude limit]
  [minimum voltage|voltage floor|voltage lower limit|voltage lower bound|lowest allowed voltage|minimum allowable voltage]
PMAX: |
  [maximum|max] [active|real] [power |][output|generation|limit|capacity]
  [upper active power limit|real power capacity|capacity|maximum output|MW ceiling|generation capacity|active power upper bound|maximum power output]
PMIN: |
  [minimum|min] [active|real] [power |][output|generation|limit]
  [lower active power limit|minimum output|minimum stable generation|MW floor|active power lower bound|minimum power output]
QMAX: |
  [maximum|max|upper] reactive [power |][output|limit|generation|capability]
  [reactive power upper bound|MVAr ceiling|reactive power upper limit]
QMIN: |
  [minimum|min|lower] reactive [power |][output|limit|generation]
  [reactive power lower bound|MVAr floor|reactive power lower limit|reactive absorption limit]
RAMP_AGC: |
  [AGC ramp rate|ramp rate|ramp rate for load following|ramping limit|AGC ramping capability]
GENCOST_C1: |
  linear [cost coefficient|cost term|generation cost coefficient|coefficient of the cost|cost]
  [first-order cost term|linear fuel cost]
GENCOST_C2: |
  quadratic [cost coefficient|cost term|generation cost coefficient|coefficient of the cost]
  second-order cost term
BR_R: |
  [resistance|resistance|series resistance|line resistance]
BR_X: |
  [reactance|reactance|series reactance|line reactance|inductive reactance]
BR_B: |
  [charging susceptance|line charging susceptance|total charging susceptance|line charging|susceptance]
TAP: |
  [tap ratio|turns ratio|off-nominal turns ratio|tap setting]
RATE_A: |
  [thermal|long-term|MVA|normal|continuous] [rating|limit]
  [flow limit|capacity|rating|transfer limit|power flow limit|transmission capacity|long-term thermal rating|apparent power limit]
PD.symbol: "[PD|Pd|P_d]"
QD.symbol: "[QD|Qd|Q_d]"
BS.symbol: "[BS|Bs]"
VMAX.symbol: "[VMAX|Vmax|V_max]"
VMIN.symbol: "[VMIN|Vmin|V_min]"
PMAX.symbol: "[PMAX|Pmax|P_max]"
PMIN.symbol: "[PMIN|Pmin|P_min]"
QMAX.symbol: "[QMAX|Qmax|Q_max]"
QMIN.symbol: "[QMIN|Qmin|Q_min]"
RAMP_AGC.symbol: RAMP_AGC
GENCOST_C1.symbol: "[GENCOST_C1|c1]"
GENCOST_C2.symbol: "[GENCOST_C2|c2]"
BR_R.symbol: "[BR_R|R|r]"
BR_X.symbol: "[BR_X|X|x]"
BR_B.symbol: "[BR_B|B]"
TAP.symbol: TAP
RATE_A.symbol: "[RATE_A|rateA|Rate A]"
# Two parameters of one element, named together.
PD+QD: |
  [both the |the ][active|real] and [the |]reactive [power |][demand|load]
QMAX+QMIN: the [maximum and minimum|upper and lower] reactive [power |][limits|outputs]
QMIN+QMAX: the [minimum and maximum|lower and upper] reactive [power |][limits|outputs]
PMAX+PMIN: the [maximum and minimum|upper and lower] [active|real] power [limits|outputs]
PMIN+PMAX: the [minimum and maximum|lower and upper] [active|real] power [limits|outputs]
VMAX+VMIN: the [maximum and minimum|upper and lower] voltage [limits|bounds|magnitudes]
VMIN+VMAX: the [minimum and maximum|lower and upper] voltage [limits|bounds|magnitudes]
VMIN..VMAX: the [voltage|voltage magnitude|allowed voltage] [range|band|limits|bounds]
QMIN..QMAX: the reactive [power |output |][range|limits|bounds]
PMIN..PMAX: the [active power|real power|MW output] [range|limits|bounds]
unit.MW: "[ MW| MW| MW| MW|MW| megawatts|]"
unit.MVAr: "[ MVAr| MVAr| MVAR| Mvar| MVar|]"
unit.MVA: "[ MVA| MVA| MVA|]"
unit.pu: "[ p.u.| p.u.| pu| per unit|]"

# Elements: one, and several.
bus: "[bus|bus|bus|bus|Bus|node|busbar|load bus] {at}"
bus.several: "[buses|buses|buses|nodes] {at}"
gen: |
  the [generator|generator|generator|unit|generating unit|plant|machine] [at|at|on|connected to|located at] [bus|bus|Bus|node] {at}
  [the bus {at} generator|the bus-{at} unit|generator bus {at}]
gen.several: the [generators|units|plants] [at|on] buses {at}
branch: |
  the <line> [between|connecting|linking|joining] [buses {start} and {end}|bus {start} and bus {end}]
  the <line> [from bus {start} to bus {end}|from bus {start} to {end}|that runs from node {start} to node {end}]
  [branch|line|Line|Branch|the line] [{start}-{end}|{start}–{end}|({start}, {end})|({start}-{end})]
  the {start}-{end} <line>
branch.several: "[branches|lines] {at}"
line: "[branch|branch|line|line|transmission line|circuit|corridor]"
all: "[every bus|all buses|each bus|all load buses]"

# Verbs, as their plain form, their -ing form and their participle.
verb.set: |
  set setting set
  set setting set
  set setting set
  change changing changed
  adjust adjusting adjusted
  update updating updated
  modify modifying modified
  revise revising revised
  fix fixing fixed
  ! reset resetting reset
  ! move moving moved
verb.up: |
  increase increasing increased
  increase increasing increased
  raise raising raised
  boost boosting boosted
  lift lifting lifted
  expand expanding expanded
  ! bump bumping bumped
  ! raise raising raised
verb.down: |
  decrease decreasing decreased
  reduce reducing reduced
  reduce reducing reduced
  lower lowering lowered
  cut cutting cut
  ! trim trimming trimmed
  ! reduce reducing reduced
verb.tighten: |
  tighten tightening tightened
  restrict restricting restricted
  limit limiting limited
  constrain constraining constrained
verb.relax: |
  relax relaxing relaxed
  loosen loosening loosened
  extend extending extended
verb.scale: |
  scale scaling scaled
  scale scaling scaled
  multiply multiplying multiplied
verb.double: double doubling doubled
verb.halve: halve halving halved
verb.disconnect: |
  disconnect disconnecting disconnected
  trip tripping tripped
  remove removing removed
  ! isolate isolating isolated

# How much.
to: |
  to {value}
  to {value}
  to {value}
  to {value}
  to {value}
  to [a value of|exactly|a new value of] {value}
  from {old} to {value}
  to {value} [(it was {old})|(from {old})|instead of {old}]
  ! to {value}
  ! so that it reads {value}
by_percent: |
  by {percent}%
  by {percent}%
  by {percent} percent
  by {percent}% [of its original value|from the base case|relative to its present level]
  ! by {percent}%
  ! by {percent} per cent
by_factor: |
  by {factor}
  by a [factor|factor|scaling factor|multiplier] of {factor}
  by a factor of {factor}
  by [{factor}x|{factor} times]
to_share: |
  to {share}% of [its|the] [original|base|present|nominal|current|rated] [value|level]
  to {factor} times [its|the] [original|base|present|nominal] [value|level]
  ! to {share}% of what the file says
  ! to {factor} times what it was
range: |
  to [between {low} and {high}|{low}-{high}|a minimum of {low} and a maximum of {high}|run from {low} to {high}]
  to {interval}
respectively: "[, respectively| respectively|, in that order]"

# A change, in each mood. `what` is the quantity with its element, and `quantity` is without it.
change.order: |
  {verb} {what} {how}
  {verb} {what} {how}
  {verb} {what} {how}
  {where}, {verb} {quantity} {how}
  {verb} {quantity} {how} {where}
  ! {verb} {what} {how}
  ! have {what} {verbed} {how}
  ! go to {element} and {verb} {quantity} {how}
change.gerund: |
  {verbing} {what} {how}
  {verbing} {what} {how}
  {verbing} {quantity} {how} {where}
  ! {verbing} {what} {how}
  ! having {what} {verbed} {how}
change.statement: |
  {what} [{is}|{is}|{has} been|should be|must be|{is} to be|will be] {verbed} {how}
  {what} [{is}|{is}|{has} been|should be] {verbed} {how}
  {where}, {quantity} {is} {verbed} {how}
  we {verb} {what} {how}
  {element} [has|sees|should have] {quantity} {verbed} {how}
  ! somebody has {verbed} {what} {how}
  ! {what} got {verbed} {how}
change.note: |
  {what} {verbed} {how}
  {element}: {quantity} {verbed} {how}
  ! {verbed} {how}: {what}
  ! {quantity} / {element} / {verbed} {how}
# The same, for one value with no verb of change.
value.order: |
  [make|let] {what} [be|equal] {value}
  [use|take|assign|impose] {value} [for|as] {what}
  give {element} a {noun} of {value}
  ! write {value} into {what}
value.gerund: |
  [using|taking|assigning] {value} [for|as] {what}
  giving {element} a {noun} of {value}
  ! writing {value} into {what}
value.statement: |
  {what} [is|is now|becomes|equals|should be] {value}
  {element} [has|now has|gets] a {noun} of {value}
  ! {value} is the new figure for {what}
value.note: |
  {what} [=|=|->|→] {value}
  {element}[:|,] {noun} [= |]{value}
  a {noun} of {value} {where}
  ! {noun} / {element} / {value}
percent.order: |
  [apply|assume|model] a {percent}% {shift} [in|to] {what}
  ! work in a {shift} of {percent}% for {what}
percent.gerund: |
  [applying|assuming] a {percent}% {shift} [in|to] {what}
  ! working in a {shift} of {percent}% for {what}
percent.statement: |
  {what} {shifts} by {percent}%
  {what} is {percent}% {shifted}[ than before| than in the base case|]
  [there is|we expect] a {percent}% {shift} in {what}
  ! {element} shows a {shift} of {percent}% in {quantity}
percent.note: |
  {what} {sign}{percent}%
  a {percent}% {shift} in {what}
  ! {sign}{percent}% on {what}
shift.up: "[increase|rise]"
shift.down: "[decrease|reduction|drop|cut]"
shifts.up: "[rises|grows|goes up|increases|climbs]"
shifts.down: "[falls|drops|goes down|decreases|declines]"
shifted.up: "[higher|greater]"
shifted.down: "[lower|smaller]"
outage.order: |
  [take|put] {element} out of service
  [{verb}|switch off|switch out] {element}
  set the status of {element} to [0|off]
  ! leave {element} out altogether
outage.gerund: |
  taking {element} out of service
  [{verbing}|switching off] {element}
  ! leaving {element} out altogether
outage.statement: |
  {element} is [out of service|offline|unavailable|{verbed}|on outage]
  ! we have lost {element}
outage.note: |
  {element} [out|off|out of service|{verbed}]
  ! no {element}
purpose: |
  to [reflect|represent|model|simulate|mimic] [the new conditions|a recent change on site|the latest survey|an operating decision|seasonal conditions]
  [as agreed with operations|for this study only|as the planners propose]
  ! because the old figure is out of date

# What is observed when a parameter moves, in everyday words. `cause` is an event's mechanism.
effect: |
  {effect}
  {effect}
  [because of|owing to|due to|with|as a result of] {cause}, {effect}
  {effect} [because of|due to|as a result of] {cause}
  [operators report|forecasts show|it is expected|field crews say] that {effect}
  {effect}, [which the dispatch must allow for|which changes how the grid is run|and this will last for some hours]
  ! {effect}
  ! thanks to {cause}, {effect}
PD.Increase: |
  [electricity use|consumption|demand|the load|power usage] at {element} [surges|climbs|is growing|rises sharply|is well above normal|spikes]
  [homes|factories|offices|electric vehicles|new customers|air conditioners] [at|around|served by] {element} [draw|need|are using] more [power|electricity]
  {element} [sees|faces|must serve] [heavier|extra|a jump in|peak] [load|demand|consumption]
  ! people near {element} are using far more electricity than usual
PD.Decrease: |
  [electricity use|consumption|demand|the load] at {element} [falls|drops off|is shrinking|is well below normal|eases]
  [homes|factories|offices|customers] [at|around|served by] {element} [draw less power|are closing early|curtail their use|join a demand response event]
  [rooftop solar|local generation|energy saving] offsets part of the [load|demand] at {element}
  ! people near {element} are using far less electricity than usual
PD.Set zero: |
  [all|the whole] [load|demand] at {element} is [lost|cut off|shed|disconnected]
  ! not a single customer at {element} is being supplied
QD.Increase: |
  [motors|inductive loads|compressors] at {element} [draw|need|absorb] more reactive power
  [the power factor at {element} gets worse|reactive consumption at {element} rises]
  ! {element} has become hungrier for vars
QD.Decrease: |
  [motors|inductive loads|customers] at {element} [draw|need|absorb] less reactive power
  [the power factor at {element} improves|reactive consumption at {element} falls]
  ! {element} has become less hungry for vars
BS.Increase: |
  [more|extra] [capacitors|shunt capacitors|capacitor banks] are [switched in|installed|energised] at {element}
  ! the shunt bank at {element} has gained a stage
BS.Decrease: |
  [some|part] of the [capacitors|shunt compensation] at {element} [failed|went offline|got switched out]
  ! the shunt bank at {element} has lost a stage
BS.Set zero: |
  the [capacitor bank|shunt compensation] at {element} is [out of service|switched off|completely lost]
  ! nothing is left of the shunt bank at {element}
VMAX.Increase: |
  [higher voltages are|a higher voltage is] [allowed|tolerated|permitted] at {element}
  the voltage ceiling at {element} is [relaxed|lifted]
  ! {element} may now run above its usual top voltage
VMAX.Decrease: |
  [overvoltage must be avoided|equipment needs protection from high voltage|insulation is weakened] at {element}
  the voltage ceiling at {element} is [tightened|brought down]
  ! {element} must now stay under its usual top voltage
VMIN.Increase: |
  [sensitive loads|customers] at {element} [cannot tolerate|must be protected from] [low voltage|voltage sags|undervoltage]
  [the voltage floor at {element} is tightened|stricter voltage control is needed at {element}]
  ! {element} must now stay well above its usual bottom voltage
VMIN.Decrease: |
  [lower voltages are|deeper sags are] [allowed|tolerated|accepted] at {element}
  the voltage floor at {element} is [relaxed|eased]
  ! {element} may now dip under its usual bottom voltage
PMAX.Increase: |
  {element} [can produce more|has been uprated|gains capacity|can deliver extra power|has more output available]
  [an upgrade|strong wind|ample water] lets {element} generate more
  ! there is more to be had from {element} than before
PMAX.Decrease: |
  {element} [is derated|cannot reach full output|has less capacity available|must limit its output|can produce less|runs at reduced capability]
  [cooling trouble|a fuel shortage|partial maintenance|an emission rule|weak wind] [limits|restricts|curbs] [the output of |what we get from |]{element}
  ! there is less to be had from {element} than before
PMIN.Increase: |
  {element} [must keep a higher base output|has to run harder at all times|is under a must-run order|cannot back down as far]
  ! {element} is no longer allowed to idle so low
PMIN.Decrease: |
  {element} [can back down further|can run stably at lower output|has become more flexible at low load]
  ! {element} is now allowed to idle lower
QMAX.Increase: |
  {element} can [give|supply|provide] more [reactive power|voltage support|reactive support]
  ! the exciter of {element} has gained strength
QMAX.Decrease: |
  {element} can [give|supply|provide] less [reactive power|voltage support|reactive support]
  [excitation trouble|an exciter fault|field winding heat] [limits|weakens] the reactive capability of {element}
  ! the exciter of {element} has lost strength
QMIN.Increase: |
  {element} [can absorb less reactive power|must limit its underexcited operation]
  ! {element} cannot soak up as many vars
QMIN.Decrease: |
  {element} [can absorb more reactive power|may go further into underexcited operation]
  ! {element} can soak up extra vars
GENCOST_C1.Increase: |
  [fuel for {element} has become dearer|{element} is more expensive to run|{element} pays a carbon charge|{element} faces higher fuel prices]
  ! each megawatt-hour from {element} now costs more
GENCOST_C1.Decrease: |
  [fuel for {element} has become cheaper|{element} is less expensive to run|{element} receives a subsidy]
  ! each megawatt-hour from {element} now costs less
GENCOST_C2.Increase: |
  [the cost curve of {element} gets steeper|{element} loses efficiency at high output]
  ! the cost of {element} bends upwards more sharply
GENCOST_C2.Decrease: |
  [the cost curve of {element} gets flatter|{element} gains efficiency at high output]
  ! the cost of {element} bends upwards more gently
GEN_STATUS.Set zero: |
  {element} [has tripped|is offline|is shut down|suffers a forced outage|is taken out for maintenance]
  ! we have lost {element}
BR_STATUS.Set zero: |
  {element} [has tripped|is out of service|is switched out|is disconnected for repairs]
  ! we have lost {element}
BR_R.Increase: |
  [the conductors of {element} are hotter and lose more power|corrosion raises the losses on {element}|ageing makes {element} more resistive]
  ! {element} has become lossier
BR_R.Decrease: |
  [{element} is reconductored and loses less power|cool conductors cut the losses on {element}]
  ! {element} has become less lossy
BR_X.Increase: |
  {element} [is electrically weaker|has lost its series compensation|presents a higher impedance|gets a series reactor]
  ! {element} now looks electrically longer
BR_X.Decrease: |
  {element} [is electrically stronger|gets series compensation|presents a lower impedance|is reinforced by a parallel path]
  ! {element} now looks electrically shorter
BR_B.Increase: |
  [the capacitance of {element} grows|{element} produces more charging current]
  ! {element} behaves more like a cable
BR_B.Decrease: |
  [the capacitance of {element} shrinks|{element} produces less charging current]
  ! {element} behaves less like a cable
TAP.Increase: |
  the tap changer on {element} [moves|is stepped] up
  ! the transformer on {element} sits on a higher tap
TAP.Decrease: |
  the tap changer on {element} [moves|is stepped] down
  ! the transformer on {element} sits on a lower tap
RATE_A.Increase: |
  {element} [can carry more|has been uprated|gains transfer capacity|benefits from dynamic line rating]
  ! more power may now be pushed through {element}
RATE_A.Decrease: |
  {element} [can carry less|is derated|loses transfer capacity|must be loaded more lightly|has a tighter thermal margin]
  [heat|sagging conductors|nearby work|damage] [limits|restricts] the [flow on|power carried by] {element}
  ! less power may now be pushed through {element}
