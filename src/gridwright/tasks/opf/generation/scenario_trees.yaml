# Model-written: a language model wrote these trees, and no power engineer has reviewed them.
# A leaf is [parameter, direction, observation]. An observation points at one parameter without naming it.
# @ stands for "bus 7", "the plant at bus 7" or "the branch between buses 3 and 4".
format_version: 1
events:
  heatwave:
    settings:
      - A heatwave has settled over the region.
      - It is the fourth afternoon of record summer heat.
    mechanisms:
      cooling load:
        - [PD, Increase, "air conditioning is pushing up the megawatts drawn at @"]
        - [QD, Increase, "labouring compressor motors at @ pull more magnetising current for the same real power"]
      hot conductors:
        - [RATE_A, Decrease, "sag on @ leaves less ground clearance, so it may not be loaded as heavily"]
        - [BR_R, Increase, "the hot metal of @ turns more of each ampere into heat"]
        - [BR_STATUS, Set zero, "@ has sagged into a tree and tripped"]
      poor plant cooling:
        - [PMAX, Decrease, "warm cooling water keeps @ from reaching its usual full output"]
        - [QMAX, Decrease, "a hot rotor winding limits how far @ can be overexcited"]
        - [GENCOST_C1, Increase, "a poor condenser vacuum adds the same extra fuel to every megawatt-hour from @"]
      overheated equipment:
        - [BS, Decrease, "some capacitor cans at @ have failed in the heat, and the rest of the bank stays on"]
  cold snap:
    settings:
      - Arctic air has moved in overnight.
      - The region is in the grip of a deep winter freeze.
    mechanisms:
      heating load:
        - [PD, Increase, "resistive space heaters are running flat out at @"]
        - [QD, Increase, "struggling heat pumps have worsened the lagging power factor at @, at unchanged real power"]
      cold conductors:
        - [RATE_A, Increase, "icy air cools @ so well that it may carry more than usual"]
        - [BR_R, Decrease, "the chilled metal of @ wastes less heat at the same current"]
      strained fuel supply:
        - [GENCOST_C1, Increase, "@ pays a flat premium on each unit of spot gas"]
        - [PMAX, Decrease, "low pipeline pressure holds @ short of its full output"]
      freezing plant:
        - [GEN_STATUS, Set zero, "frozen instrument lines have tripped @ off the grid"]
        - [PMIN, Increase, "@ may not be turned down as far as usual, lest its pipes freeze"]
      dense intake air:
        - [PMAX, Increase, "dense cold air lets the turbines of @ exceed their usual full output"]
  windstorm:
    settings:
      - A severe windstorm is crossing the service area.
      - Gale-force winds have been blowing since dawn.
    mechanisms:
      damaged lines:
        - [BR_STATUS, Set zero, "a fallen tower has taken @ out of service"]
        - [RATE_A, Decrease, "a cracked clamp on @ means that operators allow it less loading"]
        - [BR_X, Increase, "flying debris has forced a bypass of the series capacitor on @"]
      wind cooling:
        - [RATE_A, Increase, "a steady crosswind cools @, which may now be loaded harder"]
      interrupted customers:
        - [PD, Decrease, "downed feeders have cut off part of the real power consumption at @"]
        - [PD, Set zero, "no customer at @ is taking any real power, as every feeder there is down"]
      turbine protection:
        - [PMAX, Decrease, "some of the turbines of @ have furled, which caps what it can deliver"]
        - [GEN_STATUS, Set zero, "storm protection has disconnected @ altogether"]
      damaged substations:
        - [BS, Set zero, "debris has knocked out the whole capacitor bank at @"]
  wildfire:
    settings:
      - Wildfires are burning close to the network.
      - A red-flag fire warning is in force, and several fires are spreading.
    mechanisms:
      preventive shutoffs:
        - [BR_STATUS, Set zero, "@ has been de-energised so that it cannot start a fire"]
        - [PD, Decrease, "a safety shutoff has removed some of the megawatts taken at @"]
      heat near lines:
        - [RATE_A, Decrease, "operators have cut the loading allowed on @, which runs near the flames"]
        - [BR_R, Increase, "radiant heat makes the conductors of @ dissipate more at any given current"]
      smoke and soot:
        - [PMAX, Decrease, "smoke has cut the most that the solar fields of @ can deliver"]
        - [VMAX, Decrease, "sooty insulators at @ would flash over at the top of the normal voltage band"]
      evacuation:
        - [PD, Set zero, "the town at @ is evacuated, and takes no real power at all"]
        - [PD, Increase, "shelters and fire pumps are adding megawatts at @"]
        - [GEN_STATUS, Set zero, "the crew has shut down and disconnected @ before leaving"]
  drought:
    settings:
      - A long drought has drained the region's rivers and reservoirs.
      - This is the driest season in decades.
    mechanisms:
      low reservoirs:
        - [PMAX, Decrease, "the low head of water keeps @ from its full output"]
        - [GENCOST_C1, Increase, "scarce water adds a flat opportunity charge to each megawatt-hour from @"]
        - [PMIN, Decrease, "a waived river-flow rule lets @ be turned down further than before"]
      short cooling water:
        - [GEN_STATUS, Set zero, "@ is shut down and off the grid, as its intake has run dry"]
        - [GENCOST_C2, Increase, "poor cooling makes the marginal cost of @ climb more steeply with output"]
      irrigation:
        - [PD, Increase, "irrigation is adding megawatts at @"]
        - [QD, Increase, "lightly loaded pump motors at @ absorb more vars, with no change in real power"]
      dry soil:
        - [RATE_A, Decrease, "dried-out soil traps heat around the buried section of @, so it may carry less"]
  flood:
    settings:
      - Rivers have burst their banks after a week of rain.
      - Flooding has reached several substations.
    mechanisms:
      flooded substations:
        - [BR_STATUS, Set zero, "@ has been switched out because its terminal is under water"]
        - [BS, Set zero, "the entire capacitor bank at @ is submerged and isolated"]
        - [VMAX, Decrease, "damp switchgear at @ cannot stand the highest voltages normally allowed"]
      flooded customers:
        - [PD, Decrease, "flooded factories have cut the real power taken at @"]
        - [PD, Increase, "drainage works are taking extra megawatts at @"]
      high rivers:
        - [PMIN, Increase, "@ has to pass more water through its turbines, and cannot be turned down as far"]
        - [GENCOST_C1, Decrease, "surplus water takes the same amount off each megawatt-hour offered by @"]
        - [PMAX, Decrease, "high tailwater has reduced the most that @ can deliver"]
  geomagnetic storm:
    settings:
      - A strong geomagnetic storm is under way.
      - Space-weather alerts warn of large ground-induced currents.
    mechanisms:
      saturated cores:
        - [QD, Increase, "half-cycle saturation makes the step-down transformers at @ absorb extra vars"]
        - [RATE_A, Decrease, "hot spots in the terminal equipment of @ restrict how much it may carry"]
      harmonics:
        - [BS, Set zero, "harmonics have tripped the whole capacitor bank at @"]
        - [BS, Decrease, "harmonic relays have dropped one of several capacitor stages at @"]
        - [QMAX, Decrease, "rotor heating means that @ cannot supply as many vars"]
        - [BR_STATUS, Set zero, "a relay misled by harmonics has opened @"]
      defensive posture:
        - [VMIN, Increase, "operators will not let the voltage at @ sink as low as they normally would"]
        - [PMAX, Decrease, "@ is held below its full real output to spare its step-up transformer"]
  fuel shock:
    settings:
      - Fuel markets are in turmoil after a supply disruption.
      - A sudden embargo has upset fuel deliveries and prices.
    mechanisms:
      fuel prices:
        - [GENCOST_C1, Increase, "a flat fuel surcharge now applies to every megawatt-hour from @"]
        - [GENCOST_C1, Decrease, "an emergency subsidy pays @ a fixed sum for each megawatt-hour"]
        - [GENCOST_C2, Increase, "tiered fuel pricing makes the marginal cost of @ rise faster as it loads up"]
      rationing:
        - [PMAX, Decrease, "rationed fuel caps @ below its usual full output"]
        - [GEN_STATUS, Set zero, "@ has run out of fuel and is disconnected"]
      contracts:
        - [PMIN, Increase, "a take-or-pay contract keeps @ from turning down as far as before"]
      price response:
        - [PD, Decrease, "a smelter at @ has cut back its megawatts"]
        - [PD, Increase, "customers at @ have swapped gas burners for resistive heaters"]
  maintenance season:
    settings:
      - The spring maintenance programme is in full swing.
      - Several planned works overlap this week.
    mechanisms:
      line work:
        - [BR_STATUS, Set zero, "@ is isolated and earthed for the crews"]
        - [RATE_A, Decrease, "a temporary jumper restricts how much @ may carry"]
        - [BR_X, Increase, "the series capacitor on @ is bypassed for inspection"]
        - [BR_B, Decrease, "an overhead bypass stands in for a cable section of @, which now generates fewer vars"]
      plant work:
        - [GEN_STATUS, Set zero, "@ is disconnected for its overhaul"]
        - [PMAX, Decrease, "with one feed pump stripped down, @ cannot reach full output"]
        - [QMAX, Decrease, "@ is on its standby exciter, and cannot supply as many vars"]
        - [QMIN, Increase, "a cautious under-excitation limiter keeps @ from absorbing as many vars"]
      substation work:
        - [BS, Decrease, "one of several capacitor stages at @ is out for testing"]
        - [TAP, Decrease, "the transformer on @ is locked at a lower turns ratio"]
  network upgrade:
    settings:
      - A round of network reinforcements has just been commissioned.
      - Planners want to see the grid as it will be after this year's upgrades.
    mechanisms:
      reconductoring:
        - [RATE_A, Increase, "taller towers let @ be loaded more heavily"]
        - [BR_R, Decrease, "a purer alloy on @ wastes less heat at the same current"]
        - [BR_B, Increase, "part of @ is now cable, whose capacitance generates more vars"]
      compensation:
        - [BR_X, Decrease, "a new series capacitor makes @ electrically shorter"]
        - [BS, Increase, "another stage has been added to the capacitor bank at @"]
        - [QD, Decrease, "customers at @ have corrected their lagging power factor"]
      fault-level control:
        - [BR_X, Increase, "a current-limiting reactor now sits in series with @"]
      new substation plant:
        - [VMAX, Increase, "new insulation at @ tolerates voltages above the old band"]
        - [TAP, Increase, "the transformer on @ has been reset to a higher turns ratio"]
  plant modernisation:
    settings:
      - Several power stations are back from modernisation.
      - The generating fleet has been through a retrofit programme.
    mechanisms:
      turbine retrofits:
        - [PMAX, Increase, "new blades let @ deliver more than its old full output"]
        - [GENCOST_C1, Decrease, "a better heat rate saves @ the same fuel on every megawatt-hour"]
        - [GENCOST_C2, Decrease, "new valves make the marginal cost of @ climb less steeply with output"]
      flexible operation:
        - [PMIN, Decrease, "new burners let @ turn down further while staying lit"]
      excitation retrofits:
        - [QMAX, Increase, "a rewound rotor lets @ supply more vars"]
        - [QMIN, Decrease, "better stator end cooling lets @ absorb more vars"]
        - [VMAX, Increase, "the rewound machines at @ may be run above the old voltage band"]
      emission controls:
        - [GENCOST_C1, Increase, "the new scrubber of @ adds a flat reagent charge to each megawatt-hour"]
        - [PMIN, Increase, "to keep its catalyst hot, @ may not turn down as far"]
  holiday lull:
    settings:
      - It is a mild, sunny public holiday.
      - The long weekend has emptied offices and factories.
    mechanisms:
      idle industry:
        - [PD, Decrease, "rooftop solar and idle workshops have cut the megawatts drawn at @"]
        - [PD, Set zero, "the only works at @ is closed, and takes no real power at all"]
        - [QD, Decrease, "with the induction motors at @ stopped, fewer vars are absorbed there"]
      high voltages:
        - [VMAX, Decrease, "operators have tightened the top of the voltage band at @"]
        - [BS, Set zero, "the whole capacitor bank at @ has been switched off"]
        - [QMIN, Decrease, "@ has been cleared to run deeper underexcited"]
        - [TAP, Increase, "the transformer on @ has been moved to a higher turns ratio"]
      surplus generation:
        - [PMIN, Decrease, "@ has agreed to turn down further than it usually can"]
        - [GENCOST_C1, Decrease, "@ offers a flat discount on each megawatt-hour in order to stay on"]
  industrial growth:
    settings:
      - New industry has been moving into the area.
      - A wave of new connections has just gone live.
    mechanisms:
      new consumers:
        - [PD, Increase, "a data centre running at unity power factor has opened at @"]
        - [PD, Increase, "a depot of bus chargers is taking extra megawatts at @"]
        - [QD, Increase, "arc furnaces have worsened the lagging power factor at @, at unchanged real power"]
      power quality:
        - [VMIN, Increase, "a chip factory at @ cannot tolerate the bottom of the normal voltage band"]
        - [BS, Increase, "the capacitor bank at @ has been enlarged under a connection agreement"]
      process steam:
        - [PMIN, Increase, "a steam contract stops @ from turning down as far"]
        - [PMAX, Decrease, "steam sold to a neighbour lowers the most that @ can generate"]
      ageing assets:
        - [BR_R, Increase, "overworked, corroded joints make @ dissipate more at the same current"]
  system emergency:
    settings:
      - The operator has declared a system emergency after a chain of faults.
      - The control room is recovering from a major disturbance.
    mechanisms:
      protection trips:
        - [GEN_STATUS, Set zero, "a loss of excitation has tripped @ off the grid"]
        - [BR_STATUS, Set zero, "@ is locked out after a failed reclosure"]
      emergency limits:
        - [RATE_A, Increase, "@ is cleared for short-term loading beyond its normal limit"]
        - [VMIN, Decrease, "the voltage at @ may now sink below its normal band"]
        - [PMAX, Increase, "@ is cleared to overfire beyond its normal full output"]
        - [QMAX, Increase, "@ may use its short-term field overload to supply more vars"]
      load relief:
        - [PD, Decrease, "interruptible customers at @ have dropped some of their megawatts"]
      stability margins:
        - [RATE_A, Decrease, "a stability study has cut the transfer allowed over @"]
        - [QMIN, Increase, "to stay in step, @ may not run as far underexcited"]
