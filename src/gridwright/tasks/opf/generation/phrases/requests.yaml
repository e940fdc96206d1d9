# Model-written templates for the frame of a request. phrasebook.py explains the notation.

# Layouts. `opening` names the system, `body` holds the changes and the model, and `ending` the rest.
layout: |
  {opening} {body} {ending}
  {opening} {body} {ending}
  {opening} {body} {ending}
  {opening} {body} {ending}
  {opening}¶{body}¶{ending}
  <background> {opening} {body} {ending}
  <background> {opening} {body} {ending}
  <greeting>¶[<background> |]{opening} {body} {ending}¶<farewell>
  {body} {opening} {ending}
  {opening} {ending} {body}
  ! Ticket[ 4471|], for the studies desk.¶{opening} {body}¶{ending}
  ! <background>¶{opening} {body} {ending} <farewell>
  ! {opening} {body} {ending}

opening: |
  <solve> {problem} [on|for|of|using] {system}.
  <solve> {problem} [on|for] {system}[ with a few changes| after the edits below| under altered conditions| with some of its data revised].
  [On|For|Using|With|Starting from|Working from] {system}, <solve> {problem}.
  [I need|We need|I would like|I want|We would like|The team wants|You are asked] to <solve> {problem} [on|for] {system}.
  [Can you|Could you|Would you] <solve> {problem} [on|for] {system}?
  [Consider|Take|Here is|This is|The job is|Our study is|The assignment is] {problem} [on|for|over|built on|posed on] {system}.
  [Load|Take|Open|Use|Start with|Begin from|Consider] {system}[ as the base case| as given||] and <solve> {problem}.
  [The network|The base case|The test system|Our grid] is {system}. <solve> {problem}[ on it|].
  {problem} [is to be|should be|has to be|needs to be|will be] [solved|run|set up|computed|studied|carried out] [on|for] {system}.
  [We are|I am|Our group is] [studying|modelling|looking at|analysing|investigating] {system} [with|through|by means of] {problem}.
  [System|Case|Network]: {system}. [Problem|Study|Model]: {problem}.
  [Find|Determine|Work out|Get me] the [cheapest|least-cost|minimum-cost|optimal] [dispatch|generation schedule|operating point] [of|for] {system} [with|by solving|using] {problem}.
  [This|The] [study|exercise|scenario|task|analysis] [concerns|involves|covers|applies|calls for|deals with] {problem} [on|for] {system}.
  ! What does {problem} give for {system}?
  ! Everything here refers to {system}, for which {problem} is wanted.
  ! My supervisor asked for {problem}, and the grid she picked is {system}.
  ! Kindly put {system} through {problem}.
opening_without_problem: |
  [Load|Take|Open|Use|Start with|Begin from|Consider] {system}[ as the base case| as the starting point||].
  [The network|The base case|The test system|Our grid] is {system}.
  [We are|I am|Our group is] [studying|modelling|working with|looking at] {system}.
  [This|The] [study|exercise|scenario|task] [concerns|uses|is built on|is set in] {system}.
  [Build|Set up|Prepare|Make] a [variant|modified copy|what-if version|study case] of {system}.
  ! Everything here refers to {system}.
  ! The grid that was picked for this is {system}.
problem_sentence: |
  [Then |Now |||]<solve> {problem}.
  [The problem|The model|The formulation] [is|should be|must be] {problem}.
  [Treat|Model|Pose|Cast|Express|Recast] [it|this|the study|the problem] as {problem}.
  [Rather than|Instead of|In place of] the [usual|standard|default|plain] [formulation|problem|model], [use|solve|adopt] {problem}.
  [Change|Switch|Convert|Turn] the [problem|formulation|model] [to|into] {problem}.
  ! What is wanted is {problem}.
  ! Go with {problem} for this one.
solve: |
  [solve|run|perform|set up|formulate|compute|carry out|build|model|execute|conduct|implement|construct|do|create|develop]
  [set up|formulate|build|model] and [solve|run]

system: |
  {name}
  [MATPOWER's|the MATPOWER case|the standard case|the file] {name}
  the {name} [system|network|grid|test case|data]
  ['{name}'|"{name}"|`{name}`]
# A case that is called by its size alone.
sized_system: |
  the {buses}-bus <network>
  [a|the] <network> with {buses} buses[ ({name})|]
  the {buses} bus <network>
  the {buses}-node <network>
  the [standard|benchmark|well-known] {buses}-bus <network>[ ({name})|]
titled_system: |
  the {title} {buses}-bus <network>
  the {title} {buses}-bus <network>
  the [standard |classic |usual ||]{title} {buses}-bus <network>[ ({name})|]
  [a modified|an altered|a variant of the] {title} {buses}-bus <network>
  the {buses}-bus {title} <network>
  [{title} {buses}|{title}-{buses}|{title}{buses}|the {title} {buses} bus <network>]
  {name}[, the| - the] {title} {buses}-bus <network>
network: |
  [system|system|test system|network|test case|grid|power system|benchmark|case|model|test network]

# Lists of changes. `changes` is one clause or several, in the mood that the rule names.
list.order: |
  {changes}.
  [First, |To begin with, |Before solving, |For this run, |In the data, |Please ]{changes}.
  [Make|Apply] [these|the following|a few] [changes|edits|adjustments|modifications|updates][ first| to the data|]: {changes}.
  [Modify|Edit|Alter|Update|Adjust] the [case|data|system|network|inputs] [as follows|like this|in this way]: {changes}.
  [You should|You will need to|I want you to|We have to|Be sure to] {changes}.
  ! Do this to it: {changes}.
  ! The only thing to do beforehand is to {changes}.
list.gerund: |
  [Modify|Edit|Alter|Update|Adjust|Stress|Prepare] the [case|data|system|network|inputs] by {changes}.
  [The changes|The edits|Our adjustments|The required updates] [are|consist of|include|involve|amount to] {changes}.
  [Solve it|Run it|Do so] after {changes}.
  [The scenario|The new case|This variant] [is made by|comes from|calls for|requires] {changes}.
  ! We get there through {changes}.
  ! What happens on {changes}?
list.statement: |
  {changes}.
  [In this scenario|In our variant|For this study|Compared with the base case|Here|In the revised data], {changes}.
  [Assume|Suppose|Note|Take into account] that {changes}.
  [The data differ|The case differs|Conditions have changed] [as follows|in these ways]: {changes}.
  [We study|Consider|Look at] a [case|situation|scenario] [in which|where] {changes}.
  ! Word from the field is that {changes}.
  ! It so happens that {changes}.
list.note: |
  [Changes|Edits|Data|Mods|Overrides|Parameters]: {changes}.
  [Use|Apply|With] {changes}.
  ! Deviations from stock: {changes}.
list.heading: |
  [Changes|Edits|Data changes|Parameter updates|Modifications]:
  [Apply|Make] [these|the following] [changes|edits|adjustments]:
  [The case differs from the original|The scenario is defined] as follows:
  ! Here is what is different:
next: |
  [Also, |In addition, |Next, |Then |Further, |Besides that, |Additionally, |At the same time, |Moreover, |Finally, |Meanwhile, |||||||]
  ! [On top of that, |Likewise, |While you are at it, |||]
reaches_several: |
  A change at a bus applies to each generator there, and one between two buses to each parallel circuit.
  Where there are several units or circuits, change them all.
  ! Parallel circuits, and units that share a bus, are all meant.

# Requests that tell of events.
events.ending: |
  [The figures|The new values|The sizes of these effects] [are not known yet|will be supplied later|are still to come].
  [Work out|Decide|Identify] which parameters [change|are affected] and [which way|in what direction][, and leave their values as inputs|].
  [Reflect|Capture|Represent|Account for] [these conditions|this situation|these effects] in the [model|case data].
  [Adjust|Update] the [relevant|affected|matching] parameters [accordingly|to suit|as needed].
  Leave each [new value|affected parameter] as [an input|an argument|a placeholder].
  ! Numbers will follow once they are measured.
events.scene: |
  {scene}
  {scene}
  {scene} [This has several consequences.|The effects are being felt across the grid.|Operators must respond.]
  [Conditions on the grid have shifted.|The evening peak is approaching.|The control room has new reports.|Operations are under strain today.]
  ! Some context first. {scene}

tolerance: |
  [set|fix|put] the <tolerance_name> [to|at] {tolerance}
  [use|apply|keep|adopt] a <tolerance_name> of {tolerance}
  set [opf.violation|opf_violation|the opf.violation option] to {tolerance}
  [keep|hold] [constraint|any] violations [below|within|under] {tolerance}
  [tighten|adjust|configure] the <tolerance_name> to {tolerance}
  ! treat anything within {tolerance} of a limit as feasible
tolerance_name: |
  [constraint violation tolerance|violation tolerance|feasibility tolerance|solver tolerance|constraint tolerance|violation threshold|tolerance on violations]
solver: |
  [use|select|choose|pick] [{solver}|the {solver} solver|{solver} as the solver|the interior point solver {solver}]
  solve [it |]with [{solver}|the {solver} solver]
  set [the solver|opf.ac.solver] to {solver}
  ! leave the number crunching to {solver}

# Sentences that change nothing.
closing: |
  [Report|Give me|Return|Print|Tell me] the [optimal objective|total cost|minimum cost|objective value][ and the dispatch| in $/h||].
  [What is|How high is] the [optimal|total|resulting] cost?
  [Write|Give me|Produce|Provide|Generate|Send] [MATPOWER|MATLAB|Octave|runnable] [code|code|script] [for this|that does this|for the whole study|to solve it|for this model].
  [A MATPOWER script|A MATLAB function|Working code] [would be welcome|is what I need|should come with the answer].
  [Show|List|Display] the [generator outputs|line flows|nodal prices] [as well|at the optimum|in the results].
  [Check|Confirm|Say] whether it converges.
  ! All I really care about is the final cost figure.
  ! If you can, attach a script that reproduces it.
# Only true of the plain AC OPF.
closing.plain: |
  [The aim|The goal|The objective] is [the lowest total generation cost|to serve the load at least cost|minimum fuel cost][ within all operating limits| subject to power balance and the voltage, generator and line limits|].
  [Minimize|Minimise] [generation|production|operating] cost[ while every voltage, flow and generator limit holds| subject to the usual constraints|].
  ! Cheapest generation is the one and only goal.
# `untouched` is a kind of data that no patch changes, and `number` a bus that none names.
aside: |
  [Leave|Keep] [everything else|all other data|the other parameters|the remaining limits] [as it is|unchanged|at the defaults].
  [Other|All other] [loads|generators|lines|voltage limits] [stay as they are|keep their original values|are not touched].
  Do not [change|touch|alter] the {untouched}.
  [Power is|Values are] on a {base_mva} MVA base.
  [Use|Keep] the defaults for any [solver option|setting] that is not named.
  [Last year's|An earlier|The previous] study [looked at bus {number}|took {number} minutes|had {number} scenarios], [but that does not matter here|which you can ignore].
  This is [run|item|scenario|exercise] {number} [of the series|on my list|in the plan].
  This [mimics|stands for|represents|reflects|is meant to simulate] [a stressed summer day|ageing equipment|expected growth|tighter operating practice|a planned upgrade].
  ! Nobody has asked about bus {number}, so let it be.
  ! The rest of the file is fine as it stands.
background: |
  [I am|We are] [preparing|writing|checking] [a planning report|a thesis chapter|next week's outlook|a class exercise].
  [Operators|Planners|Our clients] [want to know|have asked] how [costs|the dispatch|prices] would [respond to|move under] new conditions.
  [You are|Act as] a power systems [engineer|analyst].
  [Quick one.|A small what-if.|New study request.|Sensitivity study.]
  ! This came up at the morning meeting.
  ! Sorry for the short notice.
greeting: |
  [Hi,|Hello,|Dear colleague,|Good morning,|Hey team,]
farewell: |
  [Thanks!|Thank you.|Best regards|Many thanks, Sam|Cheers]
